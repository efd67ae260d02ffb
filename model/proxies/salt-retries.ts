import { MINUTE, SECOND } from '../values/quantities';

export interface MasterOutage {
  downFor: number;
  /** Whether a master has ever answered at this parent. */
  hadMaster: boolean;
  hasMinions: boolean;
}

/** Many parents have no Salt master. Dialling one every few seconds, for no minion, would cost megabytes a day. */
export function masterRetryDelay({ downFor, hadMaster, hasMinions }: MasterOutage): number {
  const longest = hasMinions ? 5 * SECOND : hadMaster ? MINUTE : 5 * MINUTE;
  return Math.min(Math.max(downFor / 4, SECOND / 2), longest);
}
