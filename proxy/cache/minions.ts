import { readFile } from 'node:fs/promises';
import { SocketAddress } from 'node:net';
import { endianness } from 'node:os';
import { SALT_PORTS } from '../../model/proxies/files';

const ESTABLISHED = '01';

/** The addresses of the minions that are connected to the Salt broker. ZeroMQ does not expose them, but /proc does. */
export async function connectedMinions(): Promise<string[]> {
  const tables = await Promise.all(
    ['tcp', 'tcp6'].map((name) => readFile(`/proc/net/${name}`, 'utf8').catch(() => '')),
  );
  return tables
    .flatMap((table) => table.split('\n'))
    .map((row) => row.trim().split(/[\s:]+/))
    .filter(
      ([, , port = '', , , state]) => parseInt(port, 16) === SALT_PORTS.publish && state === ESTABLISHED,
    )
    .map(([, , , peer = '']) => addressIn(peer));
}

function addressIn(hex: string): string {
  const bytes = Buffer.from(hex, 'hex');
  if (endianness() === 'LE') bytes.swap32();
  if (bytes.length === 4) return bytes.join('.');
  const address = bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:');
  return new SocketAddress({ address, family: 'ipv6' }).address.replace(/^::ffff:(?=\d+\.)/, '');
}
