/**
 * Points boot configuration at a proxy, so that what a machine installs comes through it. Only the forms listed here
 * are rewritten. Any other mention of the server may be for NFS, FTP, syslog or DNS, and a proxy serves none of those.
 */
import { isServer, onProxy, proxyFor, type Redirection, type Service } from './redirection';
import { redirectVariables, VARIABLE, variableName, variablesIn, type Variables } from './variables';

const NAME = String.raw`[\w-]+(?:\.[\w-]+)*\.?`;
const IPV6 = String.raw`[\da-f]{0,4}(?::[\da-f]{0,4}){2,7}`;

/** A host is matched whole, so a name is never found inside a longer one. */
const PLACE =
  String.raw`(?<host>\[${IPV6}\]|${IPV6}|${NAME}|${VARIABLE})(?::(?<port>\d{1,5}))?(?![\w.:@-]|${VARIABLE}\.)` +
  String.raw`(?<close>\)?)(?<path>(?:/[\w.~%+-]+)*)`;

/** What comes before a place. Its `kind` is a scheme, or the name of a setting. */
const form = (lead: string, end = ''): RegExp => new RegExp(`(?<lead>${lead})${PLACE}${end}`, 'gi');

/** A forward proxy is named with a URL too, and ours is not one. */
const URLS = form(String.raw`\b(?<!proxy(?:[_-]?url)?[= ]["']?)(?<kind>https?|tftp)://(?:[^ \t/?#@"']*@)?`);
const GRUB_DEVICES = form(
  String.raw`(?:\(|\b(?:root|prefix)=["']?)(?<kind>(?:https?|tftp)(?=,)|pxe(?=:)).`,
  '(?!,)',
);
const OPTIONS = form(String.raw`(?<![^ \t"';])(?:set[ \t]+)?(?<kind>[\w./-]+)=["']?`);
const IPXE_SETTINGS = form(String.raw`\bset[ \t]+(?<kind>[\w./-]+)(?::\w+)?[ \t]+["']?`);
/** PXELINUX reads HOST::FILE by TFTP. */
const TFTP_FILES = new RegExp(String.raw`(?<=^|[ \t,]|\binitrd=)${NAME}(?=::(?!:))`, 'gi');

/** A machine reads its boot files from the proxy, so these hold the proxy's address unless the file sets them. */
const BOOT_SERVER = /^((\w+\/)?next-server|(net|pxe)_default_server|net_\w+_next_server)$/;

/** The settings that take a host without a scheme, and what each asks of that host. */
const SETTINGS: [RegExp, Service][] = [
  [/^((rd\.)?salt(boot)?[._-]?)?master$/, 'salt'],
  [/^(tftp[_-]?(server|host)?|next_server)$/, 'tftp'],
  [BOOT_SERVER, 'tftp'],
  [/^(mirror\/http\/hostname|apt-setup\/security_host|(preseed\/)?url|http[_-]?(server|host))$/, 'http'],
  [/^mirror\/https\/hostname$/, 'https'],
  [/^((boot|cobbler|web)[_-]?)?(server|host)$/, 'web'],
];

/** SUSE's installer can take the protocol from one option and the host from `server`. */
const OTHER_PROTOCOL = /\b(install|instmode)=(nfs|ftp|smb|cifs)(?!:\/\/\w)/i;

type Found = Record<'lead' | 'kind' | 'host' | 'close' | 'path', string> & { port: string | undefined };

export function rewrite(text: string, redirection: Redirection): string {
  const lines = text.split('\n');
  const variables = variablesIn(lines);
  const direct = (line: string): string => rewriteLine(line, variables, redirection);
  return redirectVariables(lines, variables, redirection, direct).map(direct).join('\n');
}

function rewriteLine(line: string, { values, used }: Variables, redirection: Redirection): string {
  const holdsProxy = (name: string): boolean =>
    BOOT_SERVER.test(name) && [...(values.get(name) ?? [])].every((value) => isServer(value, redirection));

  const redirect =
    (serviceOf: (found: Found, offset: number) => Service | undefined) =>
    (match: string, ...rest: unknown[]): string => {
      const found = rest.at(-1) as Found;
      const isVariable = found.host.startsWith('$');
      if (!(isVariable ? holdsProxy(variableName(found.host)) : isServer(found.host, redirection)))
        return match;
      const service = serviceOf(found, rest.at(-3) as number);
      const place = service && onProxy(service, found, redirection);
      if (!place) return match;
      const host = isVariable ? found.host : proxyFor(found.host, redirection);
      const address =
        place.port === undefined ? host : `${host.replace(/^[\da-f]*:.*/, '[$&]')}:${place.port}`;
      return found.lead + address + found.close + place.path;
    };

  const byScheme = redirect(({ kind }) => kind.toLowerCase().replace('pxe', 'tftp') as Service);
  const bySetting = redirect(({ lead, kind }, offset) => {
    // If the file uses a variable, then its uses say what it is for, and its name does not.
    if (used.has(kind) && (/^set\s/.test(lead) || line.slice(0, offset).trim() === '')) return undefined;
    const [, service] = SETTINGS.find(([name]) => name.test(kind.toLowerCase())) ?? [];
    return service === 'web' && OTHER_PROTOCOL.test(line) ? undefined : service;
  });

  const { http } = redirection.ports;
  const defaultDevice =
    http !== 80 && holdsProxy('net_default_server') ? `(http,$net_default_server:${http})` : '(http)';
  return line
    .replace(URLS, byScheme)
    .replace(GRUB_DEVICES, byScheme)
    .replace(OPTIONS, bySetting)
    .replace(IPXE_SETTINGS, bySetting)
    .replace(TFTP_FILES, (host) => (isServer(host, redirection) ? proxyFor(host, redirection) : host))
    .replace(/\(http\)(?=\/)|(?<=\broot=["']?)\(http\)/g, () => defaultDevice);
}
