/** The commands that Uyuni runs on a proxy by SSH. Each is built anew from its checked parts, and all others are refused. */
import { invalid, type BeachheadError } from '../errors';

export const SSH_USER = 'mgrsshtunnel';

/** The path by which Uyuni's commands name the proxy's key. */
const KEY = `/var/lib/spacewalk/${SSH_USER}/.ssh/id_susemanager_ssh_push`;

/** A name, an address, or either with a port. It cannot start like an option, and has no token that ssh would expand. */
const HOST = /^[\w[:][\w.:[\]-]*$/;
const PORT = /^\d{1,5}$/;

/** None of these runs a command or names a file, as ProxyCommand, KnownHostsCommand and many others do. */
const SETTING = /^(StrictHostKeyChecking=(no|accept-new)|ConnectTimeout=\d+|User=\w[\w.@-]*)$/;

const KEPT_OPTIONS = new Map([
  ['-p', PORT],
  ['-W', HOST],
  ['-o', SETTING],
]);

export interface SshPlaces {
  publicKey: string;
  knownHosts: string;
  /** Names the proxy's private keys. */
  clientConfig: string;
  /** The host and port at which this proxy answers HTTPS. */
  https: string;
}

/** No word of the result holds white space. */
export function commandFor(line: string, places: SshPlaces): string[] {
  const [program, ...words] = line.split(/\s+/).filter((word) => word !== '');
  const [first, second = ''] = words;
  if (program === '/usr/bin/ssh')
    return ['/usr/bin/ssh', '-F', places.clientConfig, ...onward(words, places)];
  if (program === 'cat' && words.length === 1 && first === `${KEY}.pub`) return ['cat', places.publicKey];
  if (program === '/usr/bin/ssh-keygen' && words.length === 2 && first === '-R' && HOST.test(second))
    return [program, '-f', places.knownHosts, '-R', second];
  throw refusal(program === undefined ? 'a shell' : 'this command');
}

function onward([word = '', ...rest]: string[], places: SshPlaces): string[] {
  // Without "--", ssh would go on reading options after the host, from what is meant for the next hop.
  if (HOST.test(word)) return ['--', word, ...rest];
  const [value = '', ...after] = rest;
  return [...optionFor(word, value, places), ...onward(after, places)];
}

function optionFor(option: string, value: string, { https }: SshPlaces): string[] {
  if (KEPT_OPTIONS.get(option)?.test(value)) return [option, value];
  if (option === '-i' && value === KEY) return [];
  // Uyuni names "localhost" or the proxy. Whatever it names, a tunnel leads only to this proxy's own HTTPS.
  const [, port] = /^(\d{1,5}):[\w.-]+:443$/.exec(value) ?? [];
  if (option === '-R' && port !== undefined) return [option, `${port}:${https}`];
  throw refusal(
    option === '' ? 'ssh with no host' : `the ssh option ${JSON.stringify(`${option} ${value}`)}`,
  );
}

function refusal(what: string): BeachheadError {
  return invalid(`This account only carries Salt SSH, and does not allow ${what}.`);
}
