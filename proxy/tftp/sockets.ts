/** The UDP sockets on TFTP's port. Replies from any other port would not find their way back through a published one. */
import { createSocket, type RemoteInfo, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { largestBlock } from '../../model/boot/tftp';
import { attempt, hasCode } from '../../model/errors';
import { SECOND } from '../../model/values/quantities';

export interface Peer {
  address: string;
  port: number;
  largestBlock: number;
  send: (packet: Buffer) => void;
}

/**
 * Firmware drops a reply from another address than the one it asked, and Node cannot choose a packet's source. So each of
 * the host's addresses has a socket of its own, beside the two that take all the rest.
 */
export class TftpSockets {
  private readonly byAddress = new Map<string, Socket>();
  private scannedAt = -Infinity;

  constructor(
    private readonly port: number,
    private readonly onPacket: (packet: Buffer, peer: Peer) => void,
  ) {}

  async listen(): Promise<void> {
    await this.bind('0.0.0.0');
    await this.bind('::').catch((error: unknown) => {
      if (!hasCode(error, 'EAFNOSUPPORT', 'EADDRNOTAVAIL')) throw error;
    });
    await this.followAddresses();
  }

  close(): void {
    for (const address of this.byAddress.keys()) this.unbind(address);
  }

  /** Says whether the host has a new address. */
  private async followAddresses(): Promise<boolean> {
    this.scannedAt = performance.now();
    const present = new Map(
      Object.entries(attempt(networkInterfaces) ?? {}).flatMap(([device, addresses = []]) =>
        // Every container's interface has a link-local address, and the kernel picks the right one of those by itself.
        addresses.filter(({ scopeid }) => !scopeid).map(({ address }) => [address, device] as const),
      ),
    );
    for (const address of this.byAddress.keys())
      if (!isWildcard(address) && !present.has(address)) this.unbind(address);
    const added = [...present].filter(([address]) => !this.byAddress.has(address));
    // An IPv6 address cannot be bound until the kernel has checked that it is unique.
    const outcomes = await Promise.allSettled(added.map(([address, device]) => this.bind(address, device)));
    return outcomes.some(({ status }) => status === 'fulfilled');
  }

  private async bind(address: string, device?: string): Promise<void> {
    const ipv6 = address.includes(':');
    const socket = createSocket({ type: ipv6 ? 'udp6' : 'udp4', ipv6Only: ipv6, reuseAddr: true });
    const largest = largestBlock(ipv6 ? 'ipv6' : 'ipv4', device === undefined ? undefined : mtuOf(device));
    const deliver = (packet: Buffer, from: RemoteInfo): void => {
      const send = (reply: Buffer): void => {
        // A packet that cannot be sent is as good as lost, and the transfer's timer deals with that.
        attempt(() => {
          socket.send(reply, from.port, from.address);
        });
      };
      this.onPacket(packet, { address: from.address, port: from.port, largestBlock: largest, send });
    };
    socket.on('error', () => undefined);
    socket.on('message', (packet, from) => {
      if (!isWildcard(address) || performance.now() - this.scannedAt < SECOND) deliver(packet, from);
      else {
        // The packet may be for a new address. Its client repeats it, and is then answered from that address.
        void this.followAddresses().then((hasNew) => {
          if (!hasNew) deliver(packet, from);
        });
      }
    });
    this.byAddress.set(address, socket);
    try {
      await once(socket.bind(this.port, address), 'listening');
    } catch (error) {
      this.unbind(address);
      throw error;
    }
  }

  private unbind(address: string): void {
    this.byAddress.get(address)?.close();
    this.byAddress.delete(address);
  }
}

function isWildcard(address: string): boolean {
  return address === '0.0.0.0' || address === '::';
}

/** An address with a label is listed under a name such as eth0:1. */
function mtuOf(device: string): number | undefined {
  return attempt(() => Number(readFileSync(`/sys/class/net/${device.replace(/:.*/, '')}/mtu`, 'utf8')));
}
