/** Points boot configuration at a proxy, so that what a machine installs comes through it. */

import { normalAddress } from '../values/addresses';
import { isAddress } from '../values/names';

export interface Redirection {
  /** The server's names and addresses, normalised. */
  from: string[];
  /** The port on which the proxy reaches its parent. */
  parentPort: number;
  fqdn: string;
  /** The proxy's addresses. An installer may have no DNS, so an address is replaced with an address, not a name. */
  ipv4?: string;
  ipv6?: string;
  ports: { http: number; https: number };
}

/**
 * Kernel arguments that are never rewritten: the server may also be the router or name server, and the proxy is not.
 */
const NETWORK_SETTING = /^(ip|ifcfg|(.*[/_.])?(gateways?|nameservers?|dns|ntp(server)?))=/i;

const NAME = String.raw`[\w-]+(?:\.[\w-]+)*`;
const IPV6 = String.raw`(?<![\w:])[\da-f]{0,4}(?::[\da-f]{0,4}){2,7}(?![\w:])`;

/** Each host is matched whole, so a name is never found inside a longer one. */
const HOST = new RegExp(
  String.raw`(?:\b(https?)://)?(?:\[(${IPV6})\]|(${IPV6})|(?<![\w.-])(${NAME}))(?::(\d{1,5})(?![\w.:-]))?`,
  'gi',
);

export function rewrite(text: string, redirection: Redirection): string {
  // Only ASCII white space ends a word, since the text may be in any encoding.
  return text.replace(/[^ \t\r\n"']+/g, (word) =>
    NETWORK_SETTING.test(word) || !/[.:=,]/.test(word) ? word : rewriteWord(word, redirection),
  );
}

function rewriteWord(word: string, redirection: Redirection): string {
  const { from, fqdn, ipv4 = fqdn, ipv6 } = redirection;
  type Groups = [...(string | undefined)[], number, string];

  return word.replace(HOST, (match, ...groups: Groups) => {
    const [scheme, bracketed, bare, name, port] = groups as (string | undefined)[];
    const before = word.slice(0, groups[5] as number);
    const host = name?.toLowerCase() ?? normalAddress(bracketed ?? bare ?? '');
    if (host === undefined || !from.includes(host)) return match;
    if (scheme === undefined && !isUsedAsHost(host, before, word.slice(before.length + match.length)))
      return match;

    const address6 = ipv6 && (bracketed === undefined ? ipv6 : `[${ipv6}]`);
    const proxy = name === undefined ? (address6 ?? fqdn) : isAddress(host) ? ipv4 : fqdn;
    if (scheme === undefined) return port === undefined ? proxy : `${proxy}:${port}`;
    return `${scheme}://${proxy}${portOn(redirection, scheme.toLowerCase() === 'http' ? 'http' : 'https', port)}`;
  });
}

/**
 * Whether a match without a URL scheme is really used as a host. A distribution or a machine may be named after the
 * server, and a short host name may be any word, and those must not be rewritten.
 */
function isUsedAsHost(host: string, before: string, after: string): boolean {
  if (/(:\/\/([^/]*@)?|\((tftp|http),)$/.test(before)) return true;
  if (before.endsWith('/')) return false;
  return /[.:]/.test(host) || (/(server|master|host)=$/i.test(before) && after === '');
}

/** Maps the default port and the parent's port to the proxy's. Any other port is another service, and is kept. */
function portOn(
  { parentPort, ports }: Redirection,
  scheme: 'http' | 'https',
  written: string | undefined,
): string {
  const usual = scheme === 'http' ? 80 : 443;
  const port = Number(written ?? usual);
  const wanted = port === usual || port === parentPort ? ports[scheme] : port;
  return wanted === usual && (written === undefined || wanted !== port) ? '' : `:${wanted}`;
}
