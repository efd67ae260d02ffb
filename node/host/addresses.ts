import { createSocket } from 'node:dgram';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { connect } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { HostPort } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';

/** An address that is reserved for documentation, so only the default route leads to it. */
const ANYWHERE = '192.0.2.1';

/** The address from which this host would reach another. Connecting a UDP socket sends nothing. */
export async function addressToward(host = ANYWHERE): Promise<string | undefined> {
  const socket = createSocket(host.includes(':') ? 'udp6' : 'udp4');
  try {
    socket.connect(9, host);
    await once(socket, 'connect');
    return socket.address().address;
  } catch {
    return undefined;
  } finally {
    socket.close();
  }
}

export function hostAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  return all
    .filter(({ internal, address }) => !internal && !address.startsWith('fe80:'))
    .map(({ address }) => address)
    .slice(0, 200);
}

/** An interface without a carrier is not among `hostAddresses`, but keeps its address and its routes. */
export async function hasAddress(address: string): Promise<boolean> {
  return hostAddresses().includes(address) || (await addressToward(address)) === address;
}

/** Whether a TCP connection to the address succeeds. */
export async function accepts(address: HostPort, within = 5 * SECOND): Promise<boolean> {
  const socket = connect({ ...address, signal: AbortSignal.timeout(within) });
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

export function addressesOf(host: string): Promise<string[]> {
  return lookup(host, { all: true }).then(
    (found) => found.map(({ address }) => address).slice(0, 200),
    () => [],
  );
}
