/** Tells a parent that turns the whole site away from one that says no to a single client or file. */
import { MINUTE, SECOND } from '../../values/quantities';
import { single, type Headers, type Wanted } from './requests';

const REFUSALS_IN_A_ROW = 3;

/** A mistaken Retry-After must not cut a site off for a day. */
const LONGEST_WAIT = 15 * MINUTE;

export interface Refusals {
  count: number;
  status: number;
  /** The last file that was refused, to ask for again. */
  spelling: string;
  /** What came in its place, if anything did. */
  substitute?: string;
}

/** Whether a status means "not now", which says nothing of the file or the client. A 407 is from an HTTP proxy. */
export function isAway(status: number): boolean {
  return status >= 500 || [407, 408, 429].includes(status);
}

export function retryTimeIn(status: number, headers: Headers, now: number): number | undefined {
  const stated = single(headers['retry-after']);
  if (stated === undefined || (status !== 429 && status !== 503)) return undefined;
  // A date is by the parent's clock, which may differ from ours.
  const theirNow = Date.parse(single(headers.date) ?? '') || now;
  const wait = /^\d+$/.test(stated) ? Number(stated) * SECOND : Date.parse(stated) - theirNow;
  return wait > 0 ? now + Math.min(wait, LONGEST_WAIT) : undefined;
}

export function afterReply(
  before: Refusals | undefined,
  wanted: Wanted,
  status: number,
  substitute?: string,
): Refusals | undefined {
  if (status < 400 && substitute === undefined) return undefined;
  // A 403 is the client's affair if it has or needs a credential. Buckets also give one for metadata that is missing.
  const isPublic = !wanted.credential && !wanted.channel;
  const forbidden = isPublic && (substitute !== undefined || (status === 403 && wanted.kind === 'package'));
  if (!forbidden && ![407, 429, 500, 511].includes(status)) return before;
  return { count: (before?.count ?? 0) + 1, status, spelling: wanted.spelling, substitute };
}

/** Takes the answer to a GET of the file that was last refused. */
export function isStillRefused(refusals: Refusals, status: number, headers: Headers): boolean {
  if (refusals.substitute === undefined) return status === refusals.status;
  return status < 400 && (status >= 300 || single(headers['content-type'])?.startsWith('text/html') === true);
}

export function describeRefusals(host: string, refusals: Refusals | undefined): string | undefined {
  if (!refusals || refusals.count < REFUSALS_IN_A_ROW) return undefined;
  const how =
    refusals.substitute === undefined ? `, with the status ${refusals.status}.` : `. ${refusals.substitute}`;
  return `The parent ${host} refuses downloads${how}`;
}
