/** How a proxy reads a client's request: which file it wants, of what kind, and with what right. */
import { attempt } from '../../errors';

/** A package keeps its content, and the other two are checked with the parent at every request. */
export type FileKind = 'package' | 'metadata' | 'other';

export type Headers = Partial<Record<string, string | string[]>>;

/** A client's proof, in the form in which the parent gets it: `query`, and headers by their names. */
export type Credential = Partial<Record<string, string>>;

export interface Wanted {
  /** Decoded, so that apt's and dnf's spellings of a name are one file. */
  path: string;
  /** As the client spelt it, which is how the parent gets it. */
  spelling: string;
  kind: FileKind;
  /** Set under Uyuni's download path, where a token opens a whole channel and nothing is public. */
  channel?: string;
  credential?: Credential;
}

// nginx gets these two as well, so they keep to what PCRE and JavaScript read alike.
export const PACKAGE_PATTERN = String.raw`\.(?:rpm|drpm|deb|udeb|ddeb)$`;
export const CHANNEL_PATTERN = String.raw`/rhn/manager/download/[\w.+/-]+?(?=/(?:getPackage|repodata|media\.1)/|/[^/]+$)`;

const PACKAGE = new RegExp(PACKAGE_PATTERN);
const CHANNEL = new RegExp(`^${CHANNEL_PATTERN}`);
const METADATA = /\/(repodata|dists|media\.1)\/|\/(InRelease|Release|Packages|Sources)(\.\w+)?$/;
const DOWNLOADS = '/rhn/manager/download/';
const BOOT_IMAGES = /^\/(os-images|saltboot|tftp)\//;

/** Uyuni's APIs answer each caller differently, and so does its autoinstallation for all but repositories. */
const API = /^\/(rhn|rpc|XMLRPC|cobbler_api)(\/|$)/;
const AUTOINSTALLATION = /^\/(cblr|cobbler|download|ks\/cfg|ty|ty-cksm)(\/|$)/;

/** Headers that say who is asking and by what way, and open nothing. */
const INTRODUCTION =
  /^(user-agent|x-forwarded-.*|x-real-ip|x-(request|correlation)-id|x-rhn-(ip-path|proxy-.*|transport-capability))$/;

export function isIntroduction(header: string): boolean {
  return INTRODUCTION.test(header);
}

/** A registry's API, for a repository that is one of our images. A mirror is asked with the first part of the name. */
const OWN_IMAGE = /^\/(v2|v1\/repositories)\/((library|localhost)\/)*beachhead-/;

/**
 * An engine takes the `localhost` in our images' names for a registry, and on a node that is this proxy. A parent that
 * answered would choose what runs as root there. Servers differ in how they read a path, so every reading counts.
 */
export function asksForOwnImage(target: string): boolean {
  const [written = ''] = target.replace(/^[a-z]+:\/\/[^/]*/i, '').split('?');
  const once = percentDecoded(written);
  return [written, once, percentDecoded(once)].some((reading) => {
    const names = reading
      .toLowerCase()
      .split(/[/\\]/)
      .map((name) => name.split(';')[0] ?? '')
      .filter((name) => name !== '' && name !== '.');
    const resolved: string[] = [];
    for (const name of names) {
      if (name === '..') resolved.pop();
      else resolved.push(name);
    }
    return [names, resolved].some((each) => OWN_IMAGE.test(percentDecoded(`/${each.join('/')}`)));
  });
}

/** Unlike `decodeURIComponent`, it does not give up on a text with one bad escape. */
function percentDecoded(text: string): string {
  return text.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}

/** Gives nothing for a request that must go to the parent as it is, past the cache. */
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
  // Named parameters and cookies may choose the content, so that the path alone would not name it.
  if (query.includes('=') || headers.cookie !== undefined) return undefined;
  // Any header that we do not know could be some server's key, and what it opens must not become public.
  const proofs = Object.keys(headers)
    .filter((name) => /^(authorization$|private-token$|x-)/.test(name) && !isIntroduction(name))
    .sort()
    .map((name) => [name, single(headers[name])] as const);
  if (query) proofs.push(['query', query]);
  return { path, spelling, kind, credential: proofs.length > 0 ? Object.fromEntries(proofs) : undefined };
}

export function kindOf(path: string): FileKind {
  if (PACKAGE.test(path)) return 'package';
  return METADATA.test(path) || path.startsWith(DOWNLOADS) || BOOT_IMAGES.test(path) ? 'metadata' : 'other';
}

export function isInChannel(path: string): boolean {
  return path.startsWith(DOWNLOADS);
}

/**
 * dnf sends its token in a header, apt as a user name, and zypper as the query. Uyuni refuses two forms at
 * once and misreads apt's, so each becomes the query.
 */
export function channelToken(query: string, headers: Headers): Credential | undefined {
  const token = single(headers['x-mgr-auth']) ?? basicUser(single(headers.authorization));
  if (token) return { query: encodeURIComponent(token) };
  return query ? { query } : undefined;
}

/** When a token says that it ends. Only a parent can verify one, so this may only ever shorten its life. */
export function expiryOf(credential: Credential | undefined): number {
  try {
    const claims = (credential?.query ?? '').split('.')[1] ?? '';
    const { exp } = JSON.parse(atob(claims.replaceAll('-', '+').replaceAll('_', '/'))) as { exp?: unknown };
    return typeof exp === 'number' ? exp * 1000 : Infinity;
  } catch {
    return Infinity;
  }
}

export function single(header: string | string[] | undefined): string | undefined {
  return (Array.isArray(header) ? header[0] : header) || undefined;
}

/** Gives nothing for a path that the parent might resolve to another place than we do. */
function plainPath(spelling: string): string | undefined {
  if (!spelling.startsWith('/') || spelling.endsWith('/') || /%2f|#/i.test(spelling)) return undefined;
  const path = attempt(() => decodeURIComponent(spelling));
  return path === undefined || /[\p{Cc};\\]|\/\.\.?(\/|$)/u.test(path) ? undefined : path;
}

function basicUser(authorization: string | undefined): string | undefined {
  const [, encoded] = /^Basic +(\S+)$/i.exec(authorization ?? '') ?? [];
  return encoded && attempt(() => atob(encoded).split(':')[0]);
}
