/** Which keys a proxy has for Salt SSH. Uyuni makes a new pair at each registration, and tells nobody who has the old. */
import type { Registration } from './uyuni';

/** With the first pair, that is one fewer than the six attempts after which OpenSSH hangs up. */
const LATER_KEYS_KEPT = 4;

/**
 * Keeps the first pair, which tunnel clients and the proxies below have authorised, and which the server has read.
 * The new private key is kept too, since a proxy that is registered below from now on authorises that one.
 */
export function keepingKeys(before: Registration | undefined, made: Registration): Registration {
  if (before?.ssh?.server_ssh_push === undefined) return made;
  const later = [made.ssh?.server_ssh_push, ...(before.laterKeys ?? [])].filter((key) => key !== undefined);
  return {
    ...made,
    ssh: { ...before.ssh, server_ssh_key_pub: made.ssh?.server_ssh_key_pub ?? before.ssh.server_ssh_key_pub },
    laterKeys: later.slice(0, LATER_KEYS_KEPT),
  };
}

/** The keys for which ssh.yaml has no place, if there are any. */
export function furtherKeys(
  keysAbove: string[],
  registration: Registration | undefined,
): { authorised: string[]; identities: string[] } | undefined {
  if (!registration) return undefined;
  const authorised = keysAbove.filter((key) => key !== registration.ssh?.server_ssh_key_pub);
  const identities = registration.laterKeys ?? [];
  return authorised.length + identities.length > 0 ? { authorised, identities } : undefined;
}

/** The type and the key alone. Options or further lines that a parent put there would change what sshd allows. */
export function barePublicKey(text: string): string | undefined {
  return /^(ssh|ecdsa)-[\w-]+ [A-Za-z\d+/]+=*(?!\S)/.exec(text.trim())?.[0];
}
