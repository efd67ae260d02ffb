import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { hasCode } from '../../model/errors';

/** Binds a port and lets it go again. Returns the port, or nothing if another program has it. */
export async function tryPort(host: string, port: number): Promise<number | undefined> {
  const server = createServer().listen({ host, port, ipv6Only: true });
  try {
    await once(server, 'listening');
  } catch (error) {
    if (hasCode(error, 'EADDRINUSE')) return undefined;
    throw error;
  }
  const bound = (server.address() as AddressInfo).port;
  await once(server.close(), 'close');
  return bound;
}

/** The preferred loopback port if it is free, and otherwise any that is. */
export async function freePort(preferred = 0): Promise<number> {
  return (await tryPort('127.0.0.1', preferred)) ?? freePort();
}

/** Whether the port is free on all of the host's addresses, both IPv4 and IPv6. */
export async function isTcpPortFree(port: number): Promise<boolean> {
  const onIpv6 = (): Promise<unknown> =>
    tryPort('::', port).catch((error: unknown) => {
      if (hasCode(error, 'EAFNOSUPPORT', 'EADDRNOTAVAIL')) return port;
      throw error;
    });
  return (await tryPort('0.0.0.0', port)) !== undefined && (await onIpv6()) !== undefined;
}

export async function isUdpPortFree(port: number): Promise<boolean> {
  const socket = createSocket('udp4').bind(port);
  try {
    await once(socket, 'listening');
    return true;
  } catch (error) {
    if (hasCode(error, 'EADDRINUSE')) return false;
    throw error;
  } finally {
    socket.close();
  }
}
