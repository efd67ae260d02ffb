import { existsSync } from 'node:fs';
import type { Writable } from 'zeromq';
import { hasCode } from '../../model/errors';
import { SECOND } from '../../model/values/quantities';

const COMMON = { linger: 0, sendTimeout: 0, tcpKeepalive: 1, ipv6: existsSync('/proc/net/if_inet6') };

export const TO_MINIONS = { ...COMMON, tcpKeepaliveIdle: 60, backlog: 1024 };

/**
 * The kernel ends a connection that has had no acknowledgement for 30 seconds.
 * ZeroMQ's own heartbeats would wait behind a large message, and so cut a link that is only slow.
 */
export const TO_MASTER = {
  ...COMMON,
  tcpKeepaliveIdle: 15,
  tcpKeepaliveInterval: 5,
  tcpMaxRetransmitTimeout: 30 * SECOND,
  connectTimeout: 10 * SECOND,
  reconnectInterval: 500,
  reconnectMaxInterval: 5 * SECOND,
};

/** A peer that does not keep up loses the message, and holds up no other. */
export async function sendOrDrop(socket: Writable, message: Buffer[]): Promise<void> {
  await socket.send(message).catch((error: unknown) => {
    if (!hasCode(error, 'EAGAIN')) throw error;
  });
}
