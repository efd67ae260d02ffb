import type { Log } from '../../adapters/system/log';
import { firstOf, pause, pollFor } from '../../adapters/system/waiting';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { pauseWhileWaiting } from '../../model/nodes/approval';
import { parseToken, type JoinToken } from '../../model/nodes/join-token';
import { formatDuration, MINUTE, SECOND } from '../../model/values/quantities';
import type { CertificatesVolume } from './certificates-volume';
import { fetchPinnedRoot, joinFailure, redeem } from './enrolment';

export interface JoinTiming {
  /** How long to wait for a secret before saying that none has come. */
  timeout: number;
  /** How often to ask the server whether it has given up. */
  pollInterval: number;
}

export const JOIN_TIMING: JoinTiming = { timeout: 15 * MINUTE, pollInterval: 15 * SECOND };

type JoinEvent = { kind: 'secret'; text: string } | { kind: 'timeout' } | { kind: 'error'; message: string };

interface JoiningParts {
  volume: CertificatesVolume;
  log: Log;
  timing: JoinTiming;
  isWorking: () => boolean;
  onNewIdentity: () => void;
}

/** Redeems each token that appears in the volume, for as long as the worker runs. */
export class Joining {
  /** The last token that was refused as expired. The server's join may still be running, so its outcome is polled. */
  private expired: JoinToken | undefined;
  private retries = 0;
  /** The token whose host waits for approval. Fetching its root at each try would double what the wait costs the link. */
  private waiting: { text: string; since: number; root?: string } | undefined;

  constructor(private readonly parts: JoiningParts) {}

  async run(stop: AbortSignal): Promise<void> {
    const { log, timing, isWorking } = this.parts;
    for (;;) {
      const event = await this.nextEvent(stop);
      stop.throwIfAborted();
      if (event.kind === 'secret') await this.handle(event.text, stop);
      else if (event.kind === 'error') {
        this.expired = undefined;
        log.error(`The server has ended the join. ${event.message}`);
      } else if (!isWorking()) {
        log.warn(
          `No join secret has come in ${formatDuration(timing.timeout)}. Get one with "beachhead node token".`,
        );
      }
    }
  }

  private nextEvent(stop: AbortSignal): Promise<JoinEvent> {
    const { volume, timing } = this.parts;
    const pollServer = (signal: AbortSignal) => async () => this.expired && joinFailure(this.expired, signal);
    return firstOf<JoinEvent>(stop, [
      async (signal) => ({ kind: 'secret', text: await pollFor(() => volume.readToken(), 250, signal) }),
      (signal) => pause(timing.timeout, signal).then(() => ({ kind: 'timeout' })),
      async (signal) => ({
        kind: 'error',
        message: await pollFor(pollServer(signal), timing.pollInterval, signal),
      }),
    ]);
  }

  private async handle(text: string, stop: AbortSignal): Promise<void> {
    const { volume, log, onNewIdentity } = this.parts;
    const token = parseToken(text);
    try {
      if (!token)
        throw new BeachheadError('SecretInvalid', 'The join token is damaged. Copy the whole line again.');
      const waiting = this.waiting?.text === text ? this.waiting : undefined;
      if (waiting) waiting.root ??= await fetchPinnedRoot(token, stop);
      const changed = await redeem(token, volume, stop, waiting?.root);
      const message = changed
        ? `This host has joined as ${token.node}.`
        : `This host is ${token.node} already.`;
      this.expired = undefined;
      this.retries = 0;
      if (changed) onNewIdentity();
      log.info(message);
      await volume.answerToken(text, { state: 'joined', message });
    } catch (error) {
      stop.throwIfAborted();
      const refused = hasCode(error, 'SecretInvalid', 'SecretExpired', 'SecretUsed');
      const code = error instanceof BeachheadError ? error.code : undefined;
      if (code === 'AwaitingApproval') return this.awaitApproval(text, messageOf(error), stop);
      this.waiting = refused ? undefined : this.waiting;
      if (code === 'SecretExpired') this.expired = token;
      log.warn(`${messageOf(error)} ${refused ? 'Discarded it; waiting for another.' : 'Will try again.'}`);
      await volume.answerToken(text, {
        state: refused ? 'refused' : 'retrying',
        code,
        message: messageOf(error),
      });
      if (!refused) await this.backOff(text, Math.min(2 ** this.retries++ * SECOND, MINUTE), stop);
    }
  }

  /** The token stays in the volume, so the wait goes on after a reboot. */
  private async awaitApproval(text: string, message: string, stop: AbortSignal): Promise<void> {
    if (this.waiting?.text !== text) {
      this.waiting = { text, since: performance.now() };
      this.parts.log.info(message);
    }
    this.retries = 0;
    await this.parts.volume.answerToken(text, { state: 'retrying', code: 'AwaitingApproval', message });
    await this.backOff(text, pauseWhileWaiting(performance.now() - this.waiting.since), stop);
  }

  /** Waits before a retry, but stops waiting as soon as a different token arrives. */
  private async backOff(text: string, length: number, stop: AbortSignal): Promise<void> {
    const replaced = async (): Promise<true | undefined> =>
      (await this.parts.volume.readToken()) !== text || undefined;
    await firstOf<unknown>(stop, [
      (signal) => pause(length, signal),
      (signal) => pollFor(replaced, 250, signal),
    ]);
  }
}
