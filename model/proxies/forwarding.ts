/** Which paths a proxy under Uyuni forwards. The rest is the server's own, such as its web UI. */
import { Broken, typedText } from '../values/parse';
import { readingsOf } from './cache/requests';

/** What Uyuni's stock proxy forwards. */
export const UYUNI_PREFIXES = [
  '/rhn/manager/download',
  '/rhn/manager/api',
  '/ks',
  '/ty',
  '/ty-cksm',
  '/pub',
  '/os-images',
  '/tftp',
  '/saltboot',
  '/rpc',
  '/XMLRPC',
  '/download',
  '/cblr',
  '/cobbler',
  '/cobbler_api',
  '/APP',
  '/PACKAGE-PUSH',
  '/APPLET',
  '/SAT',
];

/** For asking whether a parent answers. A proxy under Uyuni would refuse "/" by itself, and so hide an outage above it. */
export const PROBE_PATH = '/pub/';

export const MAX_ALLOWED_PATHS = 50;

/** Has a slash at its start and none at its end, but for "/", which allows every path. */
export const pathPrefix = typedText((text): string | Broken => {
  const names = text
    .replace(/\/\*$/, '')
    .split('/')
    .filter((name) => name !== '');
  const isPlain = names.every((name) => /^[\p{L}\p{N}_.~+@=-]+$/u.test(name) && !/^\.\.?$/.test(name));
  if (!isPlain || text === '' || text.length > 200)
    return new Broken('must be the start of a path, such as /docs, with no host, query or wildcard');
  return `/${names.join('/')}`;
});

/**
 * Whether a request's path is under one of `prefixes`, however the parent decodes it. Apache and Tomcat would
 * resolve "/pub/..;/rhn" to the web UI, so no path with a step up passes.
 */
export function isForwarded(target: string, prefixes: string[]): boolean {
  if (prefixes.includes('/')) return true;
  const decoded = (path: string): string => `${readingsOf(path)[1].join('/')}/`;
  const path = decoded(target);
  const stepsUp = readingsOf(target).some((names) => names.includes('..'));
  return !stepsUp && prefixes.some((prefix) => path.startsWith(decoded(encodeURI(prefix))));
}

export function notForwarded(fqdn: string): string {
  return (
    `${fqdn} is a proxy under Uyuni, and does not forward this path. ` +
    `To allow it, run "beachhead proxy set ${fqdn} --allow-path PREFIX".`
  );
}
