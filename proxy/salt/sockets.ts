import { existsSync } from 'node:fs';
import type { Writable } from 'zeromq';
import { hasCode } from '../../model/errors';
import { joinHostPort } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';

const COMMON = { linger: 0, sendTimeout: 0, tcpKeepalive: 1, ipv6: existsSync('/proc/net/if_inet6') };

export const TO_MINIONS = { ...COMMON, tcpKeepaliveIdle: 60, backlog: 1024 };

/** The sentinel notices an outage for all connections, so these need only keep a NAT from forgetting them. */
export const TO_MASTER = {
  ...COMMON,
  tcpKeepaliveIdle: 120,
  tcpKeepaliveInterval: 5,
  tcpKeepaliveCount: 6,
  connectTimeout: 10 * SECOND,
  reconnectInterval: 500,
  reconnectMaxInterval: 5 * SECOND,
};

/** The kernel ends it after 30 seconds without an acknowledgement. It is dialled once, and never again by ZeroMQ. */
export const SENTINEL = {
  ...TO_MASTER,
  tcpKeepaliveIdle: 21,
  tcpKeepaliveInterval: 3,
  tcpMaxRetransmitTimeout: 30 * SECOND,
  reconnectInterval: -1,
};

export function endpointAt(host: string, port: number): string {
  return `tcp://${joinHostPort({ host, port })}`;
}

/** A peer that does not keep up loses the message, and holds up no other. */
export async function sendOrDrop(socket: Writable, message: Buffer[]): Promise<void> {
  await socket.send(message).catch((error: unknown) => {
    if (!hasCode(error, 'EAGAIN')) throw error;
  });
}
