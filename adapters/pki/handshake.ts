import { once } from 'node:events';
import { duplexPair } from 'node:stream';
import { checkServerIdentity, connect, createSecureContext, TLSSocket, type PeerCertificate } from 'node:tls';
import { messageOf } from '../../model/errors';
import type { HostPort } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';
import { sha256 } from './digest';

export interface Expectation {
  /** The name that a client would ask for. */
  name: string;
  root: string;
  fingerprint: string;
}

/** For `checkServerIdentity`: the peer must have the name, and be this very certificate. */
export function expecting({ name, fingerprint }: Omit<Expectation, 'root'>) {
  return (_: string, peer: PeerCertificate): Error | undefined =>
    sha256(peer.raw) === fingerprint
      ? checkServerIdentity(name, peer)
      : new Error('it shows another certificate');
}

/** Performs a TLS handshake, and throws the error that a real client would get. */
export async function shakeHands(address: HostPort, expected: Expectation): Promise<void> {
  const socket = connect({ ...address, ca: expected.root, checkServerIdentity: expecting(expected) });
  socket.setTimeout(5 * SECOND, () => socket.destroy(new Error('it does not answer')));
  await once(socket, 'secureConnect').finally(() => socket.destroy());
}

/**
 * Has OpenSSL verify a server's chain, by a handshake in memory, and gives its reason if it refuses. The client trusts
 * `anchor` alone, which need not be a root. It asks for no particular name.
 */
export async function handshakeFailure(
  key: string,
  served: string,
  anchor: string,
): Promise<string | undefined> {
  const [near, far] = duplexPair();
  try {
    // The server sends even a weak chain. The client has the security level of today's distributions.
    const secureContext = createSecureContext({ key, cert: served, ciphers: 'DEFAULT:@SECLEVEL=0' });
    const client = connect({
      socket: near,
      secureContext: createSecureContext({
        ca: anchor,
        allowPartialTrustChain: true,
        ciphers: 'DEFAULT:@SECLEVEL=2',
      }),
      // Without this, NODE_TLS_REJECT_UNAUTHORIZED=0 would let every chain pass.
      rejectUnauthorized: true,
      checkServerIdentity: () => undefined,
    });
    const server = new TLSSocket(far, { isServer: true, secureContext }).on('error', (error: Error) =>
      client.destroy(error),
    );
    await once(client, 'secureConnect').finally(() => [client.destroy(), server.destroy()]);
    return undefined;
  } catch (error) {
    return (error as { reason?: string }).reason ?? messageOf(error);
  }
}
