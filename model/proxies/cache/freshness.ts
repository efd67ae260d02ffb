/** When a proxy may cache a parent's response, and whether two responses are the same version of a file. */
import { DAY, SECOND } from '../../values/quantities';
import type { Checksum } from './listings';
import { single, type FileKind, type Headers } from './requests';

/** How long the parent's acceptance of a credential is cached before the parent is asked again. */
export const AUTHORISATION_LIFETIME = 30 * SECOND;

/** How long a package is served without revalidation, unless its repository is republished. */
export const PACKAGE_LIFETIME = 30 * DAY;

export const DEFAULT_OFFLINE = '7d';

/** Up to this size, it is cheaper to fetch a file again than to find out whether it has changed. */
export const SMALL_FILE = 1024 * 1024;

/** The validators in a parent's response, which identify the version of a file. */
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
    size: Number.isSafeInteger(size) && !isEncoded(headers) ? size : undefined,
  };
}

const ALGORITHMS: Partial<Record<number, string>> = {
  32: 'md5',
  40: 'sha1',
  64: 'sha256',
  96: 'sha384',
  128: 'sha512',
};

/** In an install tree, Uyuni answers HEAD with the file's checksum, and with no date. */
export function checksumIn(headers: Headers): Checksum | undefined {
  const hex = /^[\da-f]+$/.exec(single(headers['x-rhn-checksum'])?.toLowerCase() ?? '')?.[0] ?? '';
  const algorithm = ALGORITHMS[hex.length];
  return algorithm === undefined ? undefined : { algorithm, hex };
}

export function hasValidator({ etag, modified }: Version): boolean {
  return (etag ?? modified) !== undefined;
}

/** Any difference counts, not only a newer date, so a repository that is rolled back is noticed too. */
export function compareVersions(a: Version, b: Version): 'same' | 'different' | 'unknown' {
  const shared = (['etag', 'modified', 'size'] as const).filter(
    (field) => a[field] !== undefined && b[field] !== undefined,
  );
  if (shared.some((field) => plain(a[field]) !== plain(b[field]))) return 'different';
  return shared.some((field) => field !== 'size') ? 'same' : 'unknown';
}

/** A server or a filter that compresses a body marks its ETag, though the file is the same. */
function plain(validator: string | number | undefined): string {
  return String(validator).replace(/^W\/|-(gzip|br)(?="$)/g, '');
}

/** The headers of a GET that gets 304 if the parent has this version. */
export function conditionsFor({ etag, modified }: Version): Headers {
  if (etag !== undefined) return { 'if-none-match': etag };
  return modified === undefined ? {} : { 'if-modified-since': new Date(modified).toUTCString() };
}

export function isEncoded(headers: Headers): boolean {
  return (single(headers['content-encoding']) ?? 'identity') !== 'identity';
}

/**
 * Whether a file was modified too recently to trust its validators. Dates have whole seconds, and so do many ETags, so
 * the file could change again within the second and keep both.
 */
export function isJustModified(headers: Headers, now: number): boolean {
  const modified = timeIn(headers['last-modified']);
  return modified !== undefined && Math.abs((timeIn(headers.date) ?? now) - modified) < 2 * SECOND;
}

/**
 * Packages and metadata are cached whatever the parent's cache headers say, because the proxy revalidates them itself.
 */
export function mayKeep(kind: FileKind, headers: Headers): boolean {
  if (isEncoded(headers)) return false;
  if (kind !== 'other') return true;
  const personal =
    /no-store|private/i.test(String(headers['cache-control'])) ||
    // A load balancer sets its cookie on every file.
    (headers['set-cookie'] !== undefined && /html|json/.test(String(headers['content-type']))) ||
    !/^(accept-encoding)?$/i.test(String(headers.vary ?? ''));
  return !personal && hasValidator(versionIn(headers));
}

/** The Last-Modified date for clients. New content always gets a later date, or clients would keep their old copy. */
export function dateToShow(version: Version, shownBefore: number | undefined, now: number): number {
  const date = version.modified ?? Math.floor(now / SECOND) * SECOND;
  return Math.max(date, shownBefore === undefined ? 0 : shownBefore + SECOND);
}

/**
 * The ETag has the form that nginx gives a file on disk, so it is the same whether nginx or the cache sends the file.
 */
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
