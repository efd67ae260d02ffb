/** How a proxy reads a client's request: which file it wants, of what kind, and with which credential. */
import { attempt } from '../../errors';

/** A package's content never changes. The other two kinds are revalidated with the parent at every request. */
export type FileKind = 'package' | 'metadata' | 'other';

export type Headers = Partial<Record<string, string | string[]>>;

/** A client's credential, in the form in which it is sent to the parent: `query`, and headers by their names. */
export type Credential = Partial<Record<string, string>>;

export interface Wanted {
  /** Decoded, so that apt's and dnf's spellings of a name are one file. */
  path: string;
  /** The path as the client encoded it, which is the form that is sent to the parent. */
  spelling: string;
  kind: FileKind;
  /** Set under Uyuni's download path, where a token grants access to a whole channel and nothing is public. */
  channel?: string;
  credential?: Credential;
  /** Sent to the parent only if it refuses the file without. */
  cookie?: string;
}

// nginx's configuration uses these two patterns too, so they must mean the same in PCRE and in JavaScript.
export const PACKAGE_PATTERN = String.raw`\.(?:rpm|drpm|deb|udeb|ddeb)$`;
export const CHANNEL_PATTERN = String.raw`/rhn/manager/download/[\w.+/-]+?(?=/(?:getPackage|repodata|media\.1)/|/[^/]+$)`;

const PACKAGE = new RegExp(PACKAGE_PATTERN);
const CHANNEL = new RegExp(`^${CHANNEL_PATTERN}`);
const METADATA =
  /\/(repodata|dists|media\.1|by-hash)\/|\/(InRelease|Release|Packages|Sources)(\.\w+)?$|\/(Translation-|Contents-|gpg-pubkey)[^/]*$/;
const DOWNLOADS = '/rhn/manager/download/';
const BOOT_IMAGES = /^\/(os-images|saltboot|tftp)\//;

/**
 * Paths that are not cached, because Uyuni answers each caller differently: its APIs, and everything under its
 * autoinstallation paths except repositories.
 */
const API = /^\/(rhn|rpc|XMLRPC|cobbler_api)(\/|$)/;
const AUTOINSTALLATION = /^\/(cblr|cobbler|download|ks\/cfg|ty-cksm)(\/|$)/;

/** Headers that describe the client or the request's route, and that are not credentials. */
const CLIENT_INFO =
  /^(user-agent|x-forwarded-.*|x-real-(ip|origin)|x-(request|correlation)-id|x-rhn-(ip-path|proxy-.*|transport-capability))$/;

export function isClientInfo(header: string): boolean {
  return CLIENT_INFO.test(header);
}

/** A registry API path for one of our images. The optional prefixes are what an engine adds when it asks a mirror. */
const OWN_IMAGE = /^\/(v2|v1\/repositories)\/((library|localhost)\/)*beachhead-/;

/**
 * Whether a request asks a registry for one of Beachhead's own images, which the proxy must refuse. An engine treats
 * the `localhost` in our images' names as a registry, and on a node that address is this proxy. A parent that answered
 * could choose what runs as root on the node. Servers differ in how they decode and normalise a path, so every variant
 * is checked.
 */
export function asksForOwnImage(target: string): boolean {
  return readingsOf(target).some((reading) => {
    const names = reading.map((name) => name.toLowerCase());
    const resolved: string[] = [];
    for (const name of names) {
      if (name === '..') resolved.pop();
      else resolved.push(name);
    }
    return [names, resolved].some((each) => OWN_IMAGE.test(percentDecoded(`/${each.join('/')}`)));
  });
}

/** The names in a request's path, as servers may read them: not decoded, decoded once, and decoded twice. */
export function readingsOf(target: string): [written: string[], once: string[], twice: string[]] {
  const [written = ''] = target.replace(/^[a-z]+:\/\/[^/]*/i, '').split('?');
  const once = percentDecoded(written);
  const namesIn = (path: string): string[] =>
    path
      .split(/[/\\]/)
      .map((name) => name.split(';')[0] ?? '')
      .filter((name) => name !== '' && name !== '.');
  return [namesIn(written), namesIn(once), namesIn(percentDecoded(once))];
}

/** Unlike `decodeURIComponent`, it does not give up on a text with one bad escape. */
function percentDecoded(text: string): string {
  return text.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}

/** Returns undefined for a request that must bypass the cache and go to the parent unchanged. */
export function wantedBy(method: string, target: string, headers: Headers): Wanted | undefined {
  const [, written = '', query = ''] = /^([^?]*)\??(.*)$/.exec(target) ?? [];
  const spelling = written.replace(/\/(\.?\/)+/g, '/');
  const path = plainPath(spelling);
  if (path === undefined || (method !== 'GET' && method !== 'HEAD')) return undefined;

  const kind = kindOf(path);
  if (path.startsWith(DOWNLOADS)) {
    const channel = CHANNEL.exec(path)?.[0];
    if (channel === undefined) return undefined;
    return { path, spelling, kind, channel, credential: channelToken(query, headers) };
  }
  if (API.test(path) || (kind === 'other' && AUTOINSTALLATION.test(path))) return undefined;
  // Query parameters and cookies may select the content, so the path alone would not be a safe cache key.
  const cookie = single(headers.cookie);
  if (query.includes('=') || (cookie !== undefined && kind === 'other')) return undefined;
  // Any "x-" header that we do not know could be an API key. Treat it as a credential, so that the response is not
  // served to other clients.
  const credentials = Object.keys(headers)
    .filter((name) => /^(authorization$|private-token$|x-)/.test(name) && !isClientInfo(name))
    .sort()
    .map((name) => [name, single(headers[name])] as const);
  if (query) credentials.push(['query', query]);
  return {
    path,
    spelling,
    kind,
    credential: credentials.length > 0 ? Object.fromEntries(credentials) : undefined,
    cookie,
  };
}

/** The same request with its cookie as a part of its credential, if it has one. */
export function withCookie<Request extends Wanted>(wanted: Request): Request | undefined {
  const { cookie, credential } = wanted;
  return cookie === undefined ? undefined : { ...wanted, credential: { ...credential, cookie } };
}

export function kindOf(path: string): FileKind {
  if (PACKAGE.test(path)) return 'package';
  return METADATA.test(path) || path.startsWith(DOWNLOADS) || isBootFile(path) ? 'metadata' : 'other';
}

/** Under /ty/CODE, Uyuni serves an install tree to one installation. */
export function isForOneInstallation(path: string): boolean {
  return path.startsWith('/ty/');
}

/** Saltboot's images, and Cobbler's TFTP tree. */
export function isBootFile(path: string): boolean {
  return BOOT_IMAGES.test(path);
}

export function isInChannel(path: string): boolean {
  return path.startsWith(DOWNLOADS);
}

/**
 * dnf sends its token in a header, apt as a user name, and zypper as the query. Uyuni refuses a request with two forms
 * at once and misreads apt's, so all three are sent to it as the query.
 */
export function channelToken(query: string, headers: Headers): Credential | undefined {
  const token = single(headers['x-mgr-auth']) ?? basicUser(single(headers.authorization));
  if (token) return { query: encodeURIComponent(token) };
  return query ? { query } : undefined;
}

/**
 * The expiry that a JWT claims. Only the parent can verify the token, so use this only to shorten the time for which it
 * is accepted.
 */
export function expiryOf(credential: Credential | undefined): number {
  try {
    const claims = (credential?.query ?? '').split('.')[1] ?? '';
    const { exp } = JSON.parse(atob(claims.replaceAll('-', '+').replaceAll('_', '/'))) as { exp?: unknown };
    return typeof exp === 'number' ? exp * 1000 : Infinity;
  } catch {
    return Infinity;
  }
}

/** zypper sends nothing at first, then its user name alone, and only then its password. */
export function lacksPassword(credential: Credential | undefined): boolean {
  return (
    !credential ||
    credential.authorization === `Basic ${btoa(`${basicUser(credential.authorization) ?? ''}:`)}`
  );
}

export function single(header: string | string[] | undefined): string | undefined {
  return (Array.isArray(header) ? header[0] : header) || undefined;
}

/** Decodes a path. Returns undefined if the parent might resolve it to another file than the cache would. */
function plainPath(spelling: string): string | undefined {
  if (!spelling.startsWith('/') || spelling.endsWith('/') || /%2f|#/i.test(spelling)) return undefined;
  const path = attempt(() => decodeURIComponent(spelling));
  return path === undefined || /[\p{Cc};\\]|\/\.\.?(\/|$)/u.test(path) ? undefined : path;
}

function basicUser(authorization: string | undefined): string | undefined {
  const [, encoded] = /^Basic +(\S+)$/i.exec(authorization ?? '') ?? [];
  return encoded && attempt(() => atob(encoded).split(':')[0]);
}
