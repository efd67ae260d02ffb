/** Tells a parent that turns the whole site away from one that says no to a single client or file. */
import type { Wanted } from './requests';

const REFUSALS_IN_A_ROW = 3;

export interface Refusals {
  count: number;
  status: number;
  /** The last file that was refused, to ask for again. */
  spelling: string;
}

export function afterReply(
  before: Refusals | undefined,
  wanted: Wanted,
  status: number,
): Refusals | undefined {
  if (status < 400) return undefined;
  // A 403 is the client's affair if it has or needs a credential. Buckets also give one for metadata that is missing.
  const forbidden = status === 403 && wanted.kind === 'package' && !wanted.credential && !wanted.channel;
  if (!forbidden && status !== 429 && status !== 500) return before;
  return { count: (before?.count ?? 0) + 1, status, spelling: wanted.spelling };
}

export function describeRefusals(host: string, refusals: Refusals | undefined): string | undefined {
  if (!refusals || refusals.count < REFUSALS_IN_A_ROW) return undefined;
  return `The parent ${host} refuses downloads, with the status ${refusals.status}.`;
}
