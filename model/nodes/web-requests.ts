/**
 * A browser runs as the operator, and any page in it can send requests to a port on loopback. This tells such requests
 * from a tool's by the first bytes of a connection.
 */
import { isLoopback } from '../values/addresses';

const LONGEST_HEAD = 64 * 1024;

export type Screening = 'pass' | 'refuse' | 'read more';

/** `start` is all that the client has sent, as Latin-1. With `allowVisits`, the operator may open the port in a browser. */
export function screenConnection(start: string, allowVisits: boolean): Screening {
  const lineEnd = start.indexOf('\n');
  // A browser writes its method and the start of its path at once. Other protocols must not be held up.
  const isHttp =
    lineEnd < 0 ? /^[\w!#$%&'*+.^`|~-]+ \//.test(start) : /^\S+ \S+ HTTP\/1\.\d\r?\n/.test(start);
  if (!isHttp) return 'pass';
  const headEnd = start.search(/\n\r?\n/);
  if (headEnd < 0) return start.length > LONGEST_HEAD ? 'refuse' : 'read more';

  const head = start.slice(0, headEnd).toLowerCase();
  const header = (name: string): string | undefined => new RegExp(`\n${name}:(.*)`).exec(head)?.[1]?.trim();
  const host = header('host');
  const origin = header('origin');
  const site = header('sec-fetch-site');
  // A page whose own name now resolves to loopback counts as the same origin, and only this header shows it.
  if (host !== undefined && !isLocalName(host)) return 'refuse';
  if (origin === undefined && site === undefined) return 'pass';
  const isVisit =
    [undefined, `http://${host ?? ''}`].includes(origin) && [undefined, 'none', 'same-origin'].includes(site);
  return allowVisits && isVisit ? 'pass' : 'refuse';
}

function isLocalName(host: string): boolean {
  const name = host.replace(/:\d+$/, '').replace(/^\[|\]$/g, '');
  return isLoopback(name) || name.endsWith('.localhost');
}
