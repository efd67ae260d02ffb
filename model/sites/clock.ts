import { BeachheadError } from '../errors';
import { formatDuration, MINUTE, SECOND } from '../values/quantities';

/** The join script applies the same tolerance. Certificates are backdated by more than this. */
export const CLOCK_TOLERANCE = 5 * MINUTE;

/** A clock that is off by more than this is not being kept right, and will get worse. */
export const CLOCK_WARNING = 30 * SECOND;

/** Without this, a wrong clock shows up only as "certificate is not yet valid". */
export function checkClock(here: number, server: number): void {
  const offset = here - server;
  if (Math.abs(offset) <= CLOCK_TOLERANCE) return;
  throw new BeachheadError(
    'WrongClock',
    `This host's clock is ${formatDuration(Math.abs(offset))} ${offset > 0 ? 'ahead of' : 'behind'} ` +
      `the server's. Set it, for example with "timedatectl set-ntp true".`,
  );
}
