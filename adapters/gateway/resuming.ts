import { BeachheadError } from '../../model/errors';
import { SECOND } from '../../model/values/quantities';
import { pause } from '../system/waiting';

/** About half a minute in all. A longer outage is left to Temporal's retries, which hold no worker slot. */
const PAUSES = [1, 1, 2, 2, 4, 4, 8, 8].map((seconds) => seconds * SECOND);

/**
 * Runs a transfer again soon after its link drops, as long as its tries move bytes. `transfer` calls `moved` when it does.
 * Temporal counts each drop as a failure and backs off, so a link that drops often would be idle half of the time, and a
 * step with few attempts would never end.
 */
export async function resuming<Value>(
  signal: AbortSignal,
  transfer: (moved: () => void) => Promise<Value>,
): Promise<Value> {
  let pauses: number[] = [];
  const moved = (): void => {
    pauses = [...PAUSES];
  };
  for (;;) {
    try {
      return await transfer(moved);
    } catch (error) {
      const next = pauses.shift();
      if (next === undefined || !isLinkFailure(error)) throw error;
      await pause(next, signal);
      signal.throwIfAborted();
    }
  }
}

/** A reply that is cut fails with the socket's own error, or with one of undici's. */
function isLinkFailure(error: unknown): boolean {
  if (error instanceof BeachheadError) return error.code === 'Unavailable';
  const { code = '' } = error as NodeJS.ErrnoException;
  return /^(ECONN|EPIPE|ETIMEDOUT|EHOST|ENET|UND_ERR_)/.test(code);
}
