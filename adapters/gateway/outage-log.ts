import { BeachheadError, hasCode, messageOf, type ErrorCode } from '../../model/errors';
import { formatDuration } from '../../model/values/quantities';
import type { Log } from '../system/log';

/** The errors by which the server shuts a site out, and what to tell whoever reads its log. */
export interface Rejection {
  codes: ErrorCode[];
  advice: string;
}

/** Logs one line when a site stops checking in, and one when it checks in again, however many tries lie between. */
export class OutageLog {
  private outage: { since: number; causes: Set<string> } | undefined;

  constructor(
    private readonly log: Log,
    private readonly rejection: Rejection,
  ) {}

  get ongoing(): boolean {
    return this.outage !== undefined;
  }

  isRejection(error: unknown): boolean {
    return hasCode(error, ...this.rejection.codes);
  }

  /** The words of a network's errors vary from try to try, so only another kind of error gets a line of its own. */
  failed(error: unknown): void {
    const { causes } = (this.outage ??= { since: performance.now(), causes: new Set<string>() });
    const cause = error instanceof BeachheadError && !error.transient ? error.code : 'Unavailable';
    if (causes.has(cause)) return;
    causes.add(cause);
    this.log.warn(
      `${messageOf(error)} ${this.isRejection(error) ? this.rejection.advice : 'Will keep trying.'}`,
    );
  }

  /** Logs `news`, with the length of the outage that it ends, if any. */
  ended(news: string): void {
    const { outage } = this;
    this.outage = undefined;
    this.log.info(outage ? `${news} again, after ${formatDuration(performance.now() - outage.since)}` : news);
  }
}
