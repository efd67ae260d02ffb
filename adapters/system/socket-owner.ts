/** Tells which local user made a connection to a port on loopback, by Linux's table of sockets. */
import { readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { unlessMissing } from './files';

export const CAN_TELL_OWNER = process.platform === 'linux';

const MAPPED_PREFIX = '0000000000000000FFFF0000';
const IPV6_LOOPBACK = '00000000000000000000000001000000';

type Ends = Pick<Socket, 'localAddress' | 'localPort' | 'remoteAddress' | 'remotePort'>;

/** The user id of the client's end. Undefined if it cannot be found, as when the client has closed it. */
export async function ownerOfClient(ends: Ends): Promise<number | undefined> {
  // The table is read in pieces, so a row can be missed while other sockets close.
  return (await lookUp(ends)) ?? (await lookUp(ends)) ?? lookUp(ends);
}

async function lookUp(ends: Ends): Promise<number | undefined> {
  const client = asListed(ends.remoteAddress, ends.remotePort);
  const server = asListed(ends.localAddress, ends.localPort);
  for (const table of ['/proc/net/tcp', '/proc/net/tcp6']) {
    for (const row of (await unlessMissing(readFile(table, 'latin1')))?.split('\n') ?? []) {
      const [, from, to, , , , , user, , inode] = row.replaceAll(MAPPED_PREFIX, '').trim().split(/ +/);
      // A socket that no process holds any more may be listed as root's.
      if (from === client && to === server && inode !== '0') return Number(user);
    }
  }
  return undefined;
}

/** The kernel prints an address as little-endian words on both of our platforms. */
function asListed(address = '', port = 0): string {
  const hex = (value: number, digits: number): string =>
    value.toString(16).toUpperCase().padStart(digits, '0');
  const bytes = address.split('.').map((part) => hex(Number(part), 2));
  return `${address === '::1' ? IPV6_LOOPBACK : bytes.reverse().join('')}:${hex(port, 4)}`;
}
