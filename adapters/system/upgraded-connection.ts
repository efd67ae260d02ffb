import { Socket } from 'node:net';
import type { Dispatcher } from 'undici';
import { TUNNEL_PROTOCOL } from '../../model/nodes/tunnels';
import { asTunnelWire } from './tunnel-frames';

/** Dials one end of a tunnel. The connection is then the caller's, and outlives the client. */
export async function dialTunnel(
  client: Dispatcher,
  request: { origin: string; path: string; headers?: Record<string, string>; signal?: AbortSignal },
): Promise<Socket> {
  const { socket } = await client.upgrade({ ...request, protocol: TUNNEL_PROTOCOL });
  if (socket instanceof Socket) return asTunnelWire(socket);
  socket.destroy();
  throw new Error('the connection is not HTTP/1.1');
}
