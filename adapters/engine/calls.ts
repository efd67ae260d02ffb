/** Deadlines for an engine's API. An engine that hangs keeps its socket open, so nothing else would end a call. */
import Docker from 'dockerode';
import { BeachheadError, messageOf } from '../../model/errors';
import { isTlsFailure } from '../../model/sites/link-failures';
import { DAY, formatDuration, MINUTE, SECOND } from '../../model/values/quantities';
import { firstOf, pause } from '../system/waiting';

export type Request<Value> = (docker: Docker) => Promise<Value>;

const USUAL_DEADLINE = 5 * MINUTE;
/** An image may take hours on a poor link, and so may the archive of a large cluster. */
export const LONG_DEADLINE = DAY;
const PING_EVERY = 2 * SECOND;

export class EngineCalls {
  private ping: { sentAt: number } | undefined;

  /**
   * The engine counts as hung once a ping has gone unanswered for `hangsAfter`. Remote engines are given no
   * `hangsAfter`, and rely on the deadlines alone, because on a slow link a late ping proves nothing.
   */
  constructor(
    readonly docker: Docker,
    private readonly address: string,
    private readonly hangsAfter?: number,
  ) {}

  async make<Value>(action: string, request: Request<Value>, within = USUAL_DEADLINE): Promise<Value> {
    this.refuseIfHanging();
    try {
      return await firstOf(new AbortController().signal, [
        (ended) => request(this.clientUntil(ended)),
        (ended) => this.watch(action, within, ended),
      ]);
    } catch (error) {
      throw this.translated(action, error);
    }
  }

  /** Like `make`, but returns undefined if the engine answers with this status. */
  tolerating<Value>(status: number, action: string, request: Request<Value>): Promise<Value | undefined> {
    return this.make(action, (docker) =>
      request(docker).catch((error: unknown) => {
        if ((error as { statusCode?: number }).statusCode === status) return undefined;
        throw error;
      }),
    );
  }

  /** Few of dockerode's calls take a signal, so this client adds one to each. */
  private clientUntil(ended: AbortSignal): Docker {
    const { modem } = this.docker;
    const dial: typeof modem.dial = (options, callback) => {
      const abortSignal = AbortSignal.any([ended, ...(options.abortSignal ? [options.abortSignal] : [])]);
      modem.dial({ ...options, abortSignal }, callback);
    };
    return new Docker({
      modem: Object.assign(Object.create(modem) as object, { dial }),
    } as Docker.DockerOptions);
  }

  private async watch(action: string, within: number, ended: AbortSignal): Promise<never> {
    for (const deadline = performance.now() + within; performance.now() < deadline;) {
      await pause(Math.min(PING_EVERY, within), ended);
      ended.throwIfAborted();
      this.sendPing();
      this.refuseIfHanging();
    }
    throw new BeachheadError('Unavailable', `The engine did not ${action} within ${formatDuration(within)}.`);
  }

  /**
   * Keeps at most one ping outstanding, with no timeout. While it is overdue, calls fail at once. When the engine
   * answers it, calls work again.
   */
  private sendPing(): void {
    if (this.ping || this.hangsAfter === undefined) return;
    this.ping = { sentAt: performance.now() };
    const settled = (): void => {
      this.ping = undefined;
    };
    this.docker.ping().then(settled, settled);
  }

  private refuseIfHanging(): void {
    const silence = performance.now() - (this.ping?.sentAt ?? Infinity);
    if (silence < (this.hangsAfter ?? Infinity)) return;
    throw new BeachheadError(
      'Unavailable',
      `The engine at ${this.address} has not answered for ${formatDuration(silence)}. Restart it.`,
      { part: 'engine' },
    );
  }

  /** Maps an error to `EngineRefused`, which is not retried, or to `Unavailable` if the engine could not be reached. */
  private translated(action: string, error: unknown): BeachheadError {
    if (error instanceof BeachheadError) return error;
    const { statusCode, json } = error as { statusCode?: number; json?: { message?: string } };
    if (statusCode === undefined && !isTlsFailure(error))
      return new BeachheadError(
        'Unavailable',
        `Cannot reach the engine at ${this.address}: ${messageOf(error)}`,
      );
    return new BeachheadError(
      'EngineRefused',
      `The engine could not ${action}: ${json?.message ?? messageOf(error)}`,
    );
  }
}
