/** When a proxy may keep a parent's answer, and when two answers are the same file. */
import { DAY, SECOND } from '../../values/quantities';
import { single, type FileKind, type Headers } from './requests';

/** How long a parent's yes to a credential stands before it is asked again. */
export const AUTHORISATION_LIFETIME = 30 * SECOND;

/** How long a package is served without asking, unless its repository is republished. */
export const PACKAGE_LIFETIME = 30 * DAY;

export const DEFAULT_OFFLINE = '7d';

/** Up to this size, fetching a file again is the cheap way to be sure of it. */
export const SMALL_FILE = 1024 * 1024;

/** All that a parent tells of which version of a file it has. */
export interface Version {
  etag?: string;
  modified?: number;
  size?: number;
}

export function versionIn(headers: Headers): Version {
  const range = single(headers['content-range']);
  const size = Number(range === undefined ? single(headers['content-length']) : range.split('/')[1]);
  return {
    etag: single(headers.etag),
    modified: timeIn(headers['last-modified']),
    size: Number.isSafeInteger(size) ? size : undefined,
  };
}

export function hasValidator({ etag, modified }: Version): boolean {
  return (etag ?? modified) !== undefined;
}

/** Any difference counts, so a repository that is rolled back to older files shows too. */
export function compareVersions(a: Version, b: Version): 'same' | 'different' | 'unknown' {
  const shared = (['etag', 'modified', 'size'] as const).filter(
    (field) => a[field] !== undefined && b[field] !== undefined,
  );
  if (shared.some((field) => a[field] !== b[field])) return 'different';
  return shared.some((field) => field !== 'size') ? 'same' : 'unknown';
}

/** Dates count whole seconds, and so do many ETags: a file this new could change again and keep both. */
export function isUnsettled(headers: Headers, now: number): boolean {
  const modified = timeIn(headers['last-modified']);
  return modified !== undefined && Math.abs((timeIn(headers.date) ?? now) - modified) < 2 * SECOND;
}

/** Packages and metadata are kept whatever the parent says of caching, since we check them ourselves. */
export function mayKeep(kind: FileKind, headers: Headers): boolean {
  if ((single(headers['content-encoding']) ?? 'identity') !== 'identity') return false;
  if (kind !== 'other') return true;
  const personal =
    /no-store|private/i.test(String(headers['cache-control'])) ||
    headers['set-cookie'] !== undefined ||
    !/^(accept-encoding)?$/i.test(String(headers.vary ?? ''));
  return !personal && hasValidator(versionIn(headers));
}

/** The date that clients get. New content always gets a later one, or they would keep the old. */
export function dateToShow(version: Version, shownBefore: number | undefined, now: number): number {
  const date = version.modified ?? Math.floor(now / SECOND) * SECOND;
  return Math.max(date, shownBefore === undefined ? 0 : shownBefore + SECOND);
}

/** The ETag is the one that nginx makes for a file on disk, so it holds whichever of us sends the file. */
export function validatorsFor(date: number | undefined, size: number | undefined): Record<string, string> {
  if (date === undefined) return {};
  return {
    'last-modified': new Date(date).toUTCString(),
    ...(size !== undefined && { etag: `"${(date / SECOND).toString(16)}-${size.toString(16)}"` }),
  };
}

function timeIn(header: string | string[] | undefined): number | undefined {
  const time = Date.parse(single(header) ?? '');
  return time >= 0 ? Math.floor(time / SECOND) * SECOND : undefined;
}
