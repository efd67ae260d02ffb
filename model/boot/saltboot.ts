/** A Saltboot terminal asks for /saltboot/PATH?orgid=N, and Uyuni redirects it to a file under /os-images. */
import { wantedBy, type Headers, single } from '../proxies/cache/requests';

export interface ImageLink {
  /** The path and query, as they are sent to the parent. */
  target: string;
  /** Where the cache keeps the answer. No request can name a path with a semicolon. */
  key: string;
}

/** Gives nothing for any other request. */
export function imageLinkIn(method: string, target: string): ImageLink | undefined {
  const [, written, query] = /^(\/+saltboot\/[^?]*)\?(.*=.*)$/.exec(target) ?? [];
  const wanted = written === undefined ? undefined : wantedBy(method, written, {});
  if (!wanted || query === undefined) return undefined;
  return { target: `${wanted.spelling}?${query}`, key: `${wanted.path}/;${encodeURIComponent(query)};` };
}

/**
 * The path on the proxy to which a redirect leads. Its host does not count: the server uses its own name and scheme,
 * whatever the proxy calls its parent and however many proxies are in between.
 */
export function imagePathIn(status: number, headers: Headers, parent: URL): string | undefined {
  const location = single(headers.location) ?? '';
  if (![301, 302, 303, 307, 308].includes(status) || !URL.canParse(location, parent.href)) return undefined;
  const { pathname } = new URL(location, parent);
  const prefix = parent.pathname.replace(/\/$/, '');
  const path = pathname.startsWith(`${prefix}/os-images/`) ? pathname.slice(prefix.length) : pathname;
  return path.startsWith('/os-images/') && wantedBy('GET', path, {}) ? path : undefined;
}
