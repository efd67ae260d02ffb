/** Decides whether a proxy can stand in for a place that a boot file names, and with which address. */
import { TFTP_PORT } from '../proxies/files';
import { normalAddress, unbracket } from '../values/addresses';
import { isAddress } from '../values/names';

export interface Redirection {
  /** The server's names and addresses, normalised. */
  from: string[];
  /** The port on which the proxy reaches its parent. */
  parentPort: number;
  /** The parent, and each server above it. */
  above?: Upstream[];
  fqdn: string;
  /** The proxy's addresses. An installer may have no DNS, so an address is replaced with an address, not a name. */
  ipv4?: string;
  ipv6?: string;
  ports: { http: number; https: number };
  /** Whether the proxy carries Salt, as it does by default. */
  salt?: boolean;
}

export interface Upstream {
  hosts: string[];
  port: number;
  /** The path there at which the proxy's own root lies, with no final slash. */
  path: string;
}

/** All that a proxy serves. `web` is HTTP for a reader that may not understand a port. */
export type Service = 'http' | 'https' | 'web' | 'tftp' | 'salt';

/** As it is written in the file. An IPv6 address may be in brackets. */
export interface Place {
  host: string;
  port: string | undefined;
  path: string;
}

const USUAL_PORTS = { http: 80, https: 443 };

export function isServer(host: string, { from }: Redirection): boolean {
  return from.includes(normalised(host));
}

/** The proxy's name, or its address in the form in which `host` is written. */
export function proxyFor(host: string, { fqdn, ipv4 = fqdn, ipv6 }: Redirection): string {
  if (!host.includes(':')) return isAddress(host) ? ipv4 : fqdn;
  if (ipv6 === undefined) return fqdn;
  return host.startsWith('[') ? `[${ipv6}]` : ipv6;
}

/** The port and path at which the proxy serves a place on the server. Gives nothing if it does not serve that. */
export function onProxy(
  service: Service,
  { host, port, path }: Place,
  redirection: Redirection,
): Omit<Place, 'host'> | undefined {
  const { parentPort, ports, above = [], salt = true } = redirection;
  if (service === 'salt') return salt && port === undefined ? { port, path } : undefined;
  if (service === 'tftp') return Number(port ?? TFTP_PORT) === TFTP_PORT ? { port, path } : undefined;

  const scheme = service === 'https' ? 'https' : 'http';
  const usual = USUAL_PORTS[scheme];
  const own = ports[scheme];
  // Any other port is another service of that machine.
  if (![usual, parentPort, ...above.map((each) => each.port)].includes(Number(port ?? usual)))
    return undefined;
  if (service === 'web' && port === undefined && own !== usual) return undefined;

  const root = rootOf(host, path, above);
  if (root === undefined) return undefined;
  return {
    port: own === usual && Number(port) !== usual ? undefined : String(own),
    path: path.slice(root.length),
  };
}

/** The start of a path that the proxy adds by itself. A parent's other paths cannot be reached through the proxy. */
function rootOf(host: string, path: string, above: Upstream[]): string | undefined {
  const named = above.filter(({ hosts }) => hosts.includes(normalised(host)));
  const roots = (named.length > 0 ? named : [{ path: '' }, ...above]).map((each) => each.path);
  return roots.findLast((root) => `${path}/`.startsWith(`${root}/`));
}

function normalised(host: string): string {
  return host.includes(':')
    ? (normalAddress(unbracket(host)) ?? host)
    : host.toLowerCase().replace(/\.$/, '');
}
