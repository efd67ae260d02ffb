import { once } from 'node:events';
import { checkServerIdentity, connect, type PeerCertificate } from 'node:tls';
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
