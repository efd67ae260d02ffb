import { once } from 'node:events';
import type { AddressInfo, Server, Socket } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import { hasCode } from '../../model/errors';

export interface LoopbackListener {
  /** As HOST:PORT. */
  address: string;
  /** Also drops the connections that are open. */
  close: () => Promise<void>;
}

/** Joins two connections. When either ends or fails, so does the other. */
export function splice(one: Duplex, other: Duplex): void {
  pipeline(one, other, one, () => undefined);
}

/** Listens on the preferred port if it is free, and otherwise on any that is. */
export async function listenOnLoopback(server: Server, preferred = 0): Promise<LoopbackListener> {
  const open = new Set<Socket>();
  server.on('connection', (socket: Socket) => {
    open.add(socket.setNoDelay().once('close', () => open.delete(socket)));
  });
  const listen = (port: number): Promise<unknown> => once(server.listen(port, '127.0.0.1'), 'listening');
  await listen(preferred).catch((error: unknown) => {
    if (!hasCode(error, 'EADDRINUSE')) throw error;
    return listen(0);
  });
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: async () => {
      const closed = once(server.close(), 'close');
      for (const socket of open) socket.destroy();
      await closed;
    },
  };
}
