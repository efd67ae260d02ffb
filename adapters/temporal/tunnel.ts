/** How the server reaches the embedded Temporal. The SDK cannot dial a Unix socket, but it can use an HTTP proxy. */
import { randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { connect, type NetConnectOpts } from 'node:net';
import { sha256 } from '../pki/digest';
import { listenOnLoopback, splice } from '../system/sockets';
import type { TemporalAccess } from './connection';

/** The proxy leads to `target` alone. Its password is new at each start, and never leaves this process. */
export async function openTunnel(
  target: NetConnectOpts,
): Promise<{ access: TemporalAccess; close: () => Promise<void> }> {
  const basicAuth = { username: 'beachhead', password: randomBytes(32).toString('hex') };
  const login = Buffer.from(`${basicAuth.username}:${basicAuth.password}`).toString('base64');

  const server = createServer((_, response) => response.writeHead(405, { connection: 'close' }).end());
  server.on('connect', ({ headers }, client) => {
    client.on('error', () => undefined);
    if (sha256(headers['proxy-authorization'] ?? '') !== sha256(`Basic ${login}`)) {
      client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n', () => client.destroy());
      return;
    }
    client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
    splice(client, connect(target));
  });
  const { address, close } = await listenOnLoopback(server);
  return {
    access: { address, tls: false, proxy: { type: 'http-connect', targetHost: address, basicAuth } },
    close,
  };
}
