import { z } from 'zod';
import { attempt, invalid } from '../errors';
import { isAddress, readHostName } from './names';
import { Broken, typedText } from './parse';

export interface HostPort {
  /** An IPv6 address stands here without brackets. */
  host: string;
  port: number;
}

export const hostPort = typedText((text): string | Broken => {
  const [, name, port] = /^(\[.+\]|[^:]+):(\d{1,5})$/.exec(text) ?? [];
  if (name === undefined || Number(port) > 65535) {
    return new Broken('must be HOST:PORT, such as hub.example.com:7443 or [::1]:7443');
  }
  const host = readHost(name);
  return host instanceof Broken ? host : `${host}:${Number(port)}`;
});

export function splitHostPort(address: string): HostPort {
  const colon = address.lastIndexOf(':');
  return { host: unbracket(address.slice(0, colon)), port: Number(address.slice(colon + 1)) };
}

export function joinHostPort({ host, port }: HostPort): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export function endpointOf(url: URL, defaultPort = url.protocol === 'http:' ? 80 : 443): HostPort {
  return { host: unbracket(url.hostname), port: Number(url.port || defaultPort) };
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || /^127\.[\d.]+$/.test(host);
}

export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

/** A host name (HTTPS on 443) or a URL, normalised to a URL with no final slash. */
export const webAddress = typedText((text): string | Broken => {
  const url = readUrl(text.includes('://') ? text : `https://${text}`, ['https:', 'http:']);
  if (url instanceof Broken) return url;
  if (url.username) return new Broken('must not hold a user name');
  // The path goes into nginx's configuration, where "$", ";" and quotes have meanings.
  if (!/^[\w.~%+:,@/-]*$/.test(url.pathname)) {
    return new Broken('has a character in its path that must be percent-encoded');
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
});

/** A plain HTTP proxy as `http://[USER[:PASSWORD]@]HOST:PORT`. Only files and sealed secrets may hold this form. */
export const httpProxyUrl = typedText((text): string | Broken => {
  // A password is often typed as it is, with "@" or "/" in it, so the host is what follows the last "@".
  const [, scheme = 'http://', login, place = ''] = /^(\w+:\/\/)?(?:(.*)@)?(.*)$/s.exec(text) ?? [];
  const url = readUrl(scheme + place, ['http:']);
  if (url instanceof Broken) return url;
  if (url.pathname.length > 1) return new Broken('must not have a path');
  const credentials = login
    ?.split(/:(.*)/s, 2)
    .map((part) => encodeLogin(attempt(() => decodeURIComponent(part)) ?? part));
  return `http://${credentials ? `${credentials.join(':')}@` : ''}${joinHostPort(endpointOf(url))}`;
});

/** The same proxy as a workflow may know it: with no password. */
export const httpProxyAddress = httpProxyUrl.refine(
  (url) => splitPassword(url).password === undefined,
  'must not hold a password; store that with "beachhead secret set", and name it in httpProxySecret',
);

export function checkHttpProxyLogin(given: { httpProxy?: string; httpProxySecret?: string }): void {
  if (given.httpProxySecret === undefined || given.httpProxy?.includes('@')) return;
  throw invalid('httpProxySecret: needs an httpProxy with a user name, as in http://USER@HOST:PORT');
}

export function splitPassword(url: string): { address: string; password?: string } {
  const [, start, password, end] = /^(http:\/\/[^:@]*):([^@]*)(@.*)$/.exec(url) ?? [];
  if (password === undefined) return { address: url };
  return { address: `${start ?? ''}${end ?? ''}`, password: decodeURIComponent(password) || undefined };
}

export function withPassword(address: string, password: string): string {
  return address.replace('@', () => `:${encodeLogin(password)}@`);
}

function encodeLogin(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
}

/**
 * A webhook's URL, with its path and query unchanged. They often hold a secret, so the error does not quote the URL.
 */
export const webhookUrl = z
  .string()
  .trim()
  .refine(
    (text) => /^https?:\/\/\S+$/i.test(text) && URL.canParse(text),
    'must be one URL, such as https://HOST/PATH',
  );

/** The address of a container engine that the server reaches by itself. */
export const engineUrl = typedText((text): string | Broken => {
  const url = readUrl(text, ['ssh:', 'tcp:']);
  if (url instanceof Broken) return url;
  if (url.pathname.length > 1) return new Broken('must not have a path');
  if (!/^(\w[\w.-]*)?$/.test(url.username)) return new Broken('has an invalid user name');
  return `${url.protocol}//${url.username ? `${url.username}@` : ''}${url.host}`;
});

function readUrl(text: string, schemes: string[]): URL | Broken {
  const expected = schemes.map((scheme) => `${scheme}//HOST`).join(' or ');
  const [, typedHost] = /^\w+:\/\/(?:[^/]*@)?(\[[^\]]*\]|[^:/?#]*)/.exec(text) ?? [];
  let url: URL;
  try {
    url = new URL(text);
  } catch {
    return new Broken(`must look like ${expected}`);
  }
  if (typedHost === undefined || !schemes.includes(url.protocol) || /\s/.test(text)) {
    return new Broken(`must look like ${expected}`);
  }
  if (url.password) return new Broken('must not hold a password');
  if (url.search || url.hash) return new Broken('must not have a query or a fragment');
  if (url.port === '0') return new Broken('has port 0; give a port from 1 to 65535');
  const host = readHost(typedHost);
  if (host instanceof Broken) return host;
  url.hostname = host;
  return url;
}

function readHost(text: string): string | Broken {
  if (!text.startsWith('[')) return readHostName(text);
  try {
    return new URL(`http://${text}`).hostname;
  } catch {
    return new Broken('is not a valid IPv6 address');
  }
}

export function unbracket(host: string): string {
  return host.replace(/^\[(.*)\]$/, '$1');
}

/** The key by which rate limits count a client. IPv6 counts by /64, since one client usually controls a whole /64. */
export function networkOf(address: string): string {
  const plain = address.replace(/^::ffff:(?=\d+\.)/, '');
  if (!plain.includes(':')) return plain;
  const [head = [], tail = []] = plain.split('::').map((half) => half.split(':').filter(Boolean));
  const zeros = Array<string>(8 - head.length - tail.length).fill('0');
  return `${[...head, ...zeros, ...tail].slice(0, 4).join(':')}::/64`;
}

/** One spelling for an IPv6 address. */
export function normalAddress(text: string): string | undefined {
  return attempt(() => unbracket(new URL(`http://[${text}]`).hostname));
}

export const ipAddress = typedText((text): string | Broken => {
  const host = text.includes(':') ? normalAddress(unbracket(text)) : readHostName(text);
  return typeof host === 'string' && isAddress(host)
    ? host
    : new Broken('must be an IP address alone, such as 192.0.2.10');
});

/** A host name, or an address of either kind. */
export const hostName = typedText((text): string | Broken => {
  if (!text.includes(':')) return readHostName(text);
  return (
    normalAddress(unbracket(text)) ?? new Broken('must be a name or an address alone, with no port or path')
  );
});
