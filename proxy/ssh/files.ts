/** OpenSSH's configuration and keys, for the one account that Uyuni logs in to. */
import { SSH_USER } from '../../model/proxies/ssh-commands';
import { barePublicKey } from '../../model/proxies/ssh-keys';
import type { SshSettings } from '../configuration';
import { RUN, SSH_FILES } from '../layout';

export interface SshSurroundings {
  /** The script that checks a command, and prints the one to run. */
  chooser: string;
  /** The host and port to which a tunnel leads. */
  https: string;
}

/** sshd gives a session none of the image's environment, where Node's build may be told of its OpenSSL configuration. */
const NODE = `${process.execPath} --openssl-config=/dev/null`;

/**
 * Each file's content, by its path.
 * Nothing that a user or a parent wrote goes into a configuration file but a port's number and a checked FQDN.
 */
export function sshFiles(settings: SshSettings, { chooser, https }: SshSurroundings): Record<string, string> {
  const { port, authorised, publicKey, privateKeys } = settings;
  // OpenSSH refuses a private key that has lost its last newline, as one in YAML often has, or has Windows' line ends.
  const keys = privateKeys.map((key, index) => ({
    path: `${RUN.ssh}/key-${index}`,
    text: `${key.trim().replaceAll('\r', '')}\n`,
  }));
  const places = [SSH_FILES.publicKey, SSH_FILES.knownHosts, SSH_FILES.clientConfig, https].join(' ');
  return {
    ...Object.fromEntries(keys.map(({ path, text }) => [path, text])),
    [SSH_FILES.publicKey]: `${publicKey.trim()}\n`,
    [SSH_FILES.authorised]: `${authorised.flatMap((key) => barePublicKey(key) ?? []).join('\n')}\n`,
    [SSH_FILES.knownHosts]: '',

    [SSH_FILES.clientConfig]: `${keys.map(({ path }) => `IdentityFile ${path}`).join('\n')}
IdentitiesOnly yes
BatchMode yes
EscapeChar none
UserKnownHostsFile ${SSH_FILES.knownHosts}
ServerAliveInterval 60
`,

    [SSH_FILES.serverConfig]: `Port ${port}
HostKey ${keys[0]?.path ?? ''}
PidFile none
AllowUsers ${SSH_USER}
AuthenticationMethods publickey
PasswordAuthentication no
KbdInteractiveAuthentication no
AuthorizedKeysFile ${SSH_FILES.authorised}

AllowTcpForwarding local
AllowStreamLocalForwarding no
AllowAgentForwarding no
X11Forwarding no
PermitTunnel no
PermitTTY no
PermitUserRC no
# The shell only splits the checked words. The chooser has ended by then, or each session would hold a Node process.
ForceCommand set -f; words=$(${NODE} ${chooser} ${places}) && exec $words

# An action on a whole shop connects to every client at once, and by default the eleventh may be dropped.
MaxStartups 100:30:300
# A link that dies silently would otherwise leave its sessions here for good.
ClientAliveInterval 60
`,
  };
}
