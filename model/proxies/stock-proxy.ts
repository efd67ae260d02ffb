/** Where `proxy import` finds a stock proxy's configuration. */
import { invalid } from '../errors';
import { engineUrl, endpointOf } from '../values/addresses';
import { parseInput } from '../values/parse';
import { quoted, shellQuote } from '../values/text';

const MGRPXY_FOLDER = '/etc/uyuni/proxy';

/** The folder of the tarball in which infra/mgrpxy-export.sh puts Podman's secrets. */
const SECRETS_FOLDER = 'podman-secrets';

/** Where that script puts each secret. It names them after the files as which mgrpxy mounts them. */
export const EXPORTED_SECRETS = {
  ca: `${SECRETS_FOLDER}/RHN-ORG-TRUSTED-SSL-CERT`,
  certificate: `${SECRETS_FOLDER}/server.crt`,
  key: `${SECRETS_FOLDER}/server.key`,
  systemId: `${SECRETS_FOLDER}/systemid`,
};

/** Only root can read the keys. With `-n`, sudo fails instead of asking for a password that nobody can type. */
const AS_ROOT = 'test "$(id -u)" = 0 || set -- sudo -n "$@"; exec "$@"';

/**
 * The `ssh` command that runs a script from its standard input on a host, with the folder as the script's argument.
 * Returns undefined unless `source` is `ssh://[USER@]HOST[:PORT][/FOLDER]` or, as for scp, `[USER@]HOST:[FOLDER]`.
 */
export function sshCommandFor(source: string): string[] | undefined {
  const [, place, path = ''] =
    /^ssh:\/\/([^/]*)(.*)$/is.exec(source) ?? /^([^/:]{2,}):(?!\/\/)(.*)$/s.exec(source) ?? [];
  if (place === undefined) return undefined;
  const url = new URL(parseInput(engineUrl, `ssh://${place}`, 'host'));
  if (/^\d+$/.test(path))
    throw invalid(`host: ${quoted(source)} names a folder. For a port, write ssh://${place}:${path}`);
  const folder = ['', '/'].includes(path) ? MGRPXY_FOLDER : path;
  return [
    'ssh',
    // A terminal would alter the bytes of the tarball, and the user's configuration may ask for one.
    '-T',
    ...(url.username ? ['-l', url.username] : []),
    ...(url.port ? ['-p', url.port] : []),
    '--',
    endpointOf(url).host,
    ['sh', '-c', AS_ROOT, 'sh', 'sh', '-s', '--', folder].map(shellQuote).join(' '),
  ];
}

/** The folder of a tarball that holds the proxy's files, with its final slash. Deeper ones are taken for old copies. */
export function configurationFolderIn(paths: string[]): string {
  const depthOf = (folder: string): number => folder.split('/').length;
  const [folder = '', other] = [...new Set(paths)]
    .flatMap((path) => /^(.*\/|)config\.yaml$/s.exec(path)?.[1] ?? [])
    .sort((a, b) => depthOf(a) - depthOf(b));
  if (other === undefined || depthOf(other) > depthOf(folder)) return folder;
  throw invalid(
    `The tarball has a config.yaml in both ${quoted(folder)} and ${quoted(other)}. Import one proxy at a time.`,
  );
}

const SECRETS_ADVICE =
  'mgrpxy may have moved it into a Podman secret. To get that too, import from the host itself, as ssh://HOST.';

/**
 * Without a certificate, a proxy that served HTTPS would be replaced by one that does not. Uyuni's own tarball has none
 * only if none was wanted, but mgrpxy takes it out of its folder. Returns a warning, or refuses such a folder.
 */
export function warningWithoutCertificate(isFolder: boolean): string {
  if (!isFolder)
    return `The tarball has no certificate, so the proxy serves plain HTTP only. ${SECRETS_ADVICE}`;
  throw invalid(
    `httpd.yaml has no certificate. ${SECRETS_ADVICE} Or give one with --cert and --key, have one issued with ` +
      '--tls generated, or ask for plain HTTP with --tls none.',
  );
}
