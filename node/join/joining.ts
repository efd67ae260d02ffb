import type { Log } from '../../adapters/system/log';
import { firstOf, pause, pollFor } from '../../adapters/system/waiting';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { parseToken, type JoinToken } from '../../model/nodes/join-token';
import { formatDuration, MINUTE, SECOND } from '../../model/values/quantities';
import type { CertificatesVolume } from './certificates-volume';
import { joinFailure, redeem } from './enrolment';

export interface Patience {
  /** How long to wait for a secret before saying that none has come. */
  timeout: number;
  /** How often to ask the server whether it has given up. */
  enquiry: number;
}

export const PATIENCE: Patience = { timeout: 15 * MINUTE, enquiry: 15 * SECOND };

type JoinSettings =
  { kind: 'secret'; text: string } | { kind: 'timeout' } | { kind: 'error'; message: string };

interface JoiningParts {
  volume: CertificatesVolume;
  log: Log;
  patience: Patience;
  isWorking: () => boolean;
  onNewIdentity: () => void;
}

/** Redeems each token that appears in the volume, for as long as the worker runs. */
export class Joining {
  /** The last token that was genuine but too late. Its join may still be going on. */
  private spent: JoinToken | undefined;
  private retries = 0;

  constructor(private readonly parts: JoiningParts) {}

  async run(stop: AbortSignal): Promise<void> {
    const { log, patience, isWorking } = this.parts;
    for (;;) {
      const arrival = await this.nextArrival(stop);
      stop.throwIfAborted();
      if (arrival.kind === 'secret') await this.handle(arrival.text, stop);
      else if (arrival.kind === 'error') {
        this.spent = undefined;
        log.error(`The server has ended the join. ${arrival.message}`);
      } else if (!isWorking()) {
        log.warn(
          `No join secret has come in ${formatDuration(patience.timeout)}. Get one with "beachhead node token".`,
        );
      }
    }
  }

  private nextArrival(stop: AbortSignal): Promise<JoinSettings> {
    const { volume, patience } = this.parts;
    const enquire = (signal: AbortSignal) => async () => this.spent && joinFailure(this.spent, signal);
    return firstOf<JoinSettings>(stop, [
      async (signal) => ({ kind: 'secret', text: await pollFor(() => volume.readToken(), 250, signal) }),
      (signal) => pause(patience.timeout, signal).then(() => ({ kind: 'timeout' })),
      async (signal) => ({
        kind: 'error',
        message: await pollFor(enquire(signal), patience.enquiry, signal),
      }),
    ]);
  }

  private async handle(text: string, stop: AbortSignal): Promise<void> {
    const { volume, log, onNewIdentity } = this.parts;
    const token = parseToken(text);
    try {
      if (!token)
        throw new BeachheadError('SecretInvalid', 'The join token is damaged. Copy the whole line again.');
      const changed = await redeem(token, volume, stop);
      const message = changed
        ? `This host has joined as ${token.node}.`
        : `This host is ${token.node} already.`;
      this.spent = undefined;
      this.retries = 0;
      if (changed) onNewIdentity();
      log.info(message);
      await volume.answerToken(text, { state: 'joined', message });
    } catch (error) {
      stop.throwIfAborted();
      const refused = hasCode(error, 'SecretInvalid', 'SecretExpired', 'SecretUsed');
      const code = error instanceof BeachheadError ? error.code : undefined;
      if (code === 'SecretExpired') this.spent = token;
      log.warn(`${messageOf(error)} ${refused ? 'Discarded it; waiting for another.' : 'Will try again.'}`);
      await volume.answerToken(text, {
        state: refused ? 'refused' : 'retrying',
        code,
        message: messageOf(error),
      });
      if (!refused) await this.backOff(text, stop);
    }
  }

  /** A different token ends the wait at once. */
  private async backOff(text: string, stop: AbortSignal): Promise<void> {
    const replaced = async (): Promise<true | undefined> =>
      (await this.parts.volume.readToken()) !== text || undefined;
    await firstOf<unknown>(stop, [
      (signal) => pause(Math.min(2 ** this.retries++ * SECOND, MINUTE), signal),
      (signal) => pollFor(replaced, 250, signal),
    ]);
  }
}
