import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { TUNNEL_OPENS_WITHIN, TUNNEL_PROTOCOL } from '../model/nodes/tunnels';
import { segment } from '../model/operations/routes';
import { errorIn, unreachable } from './api';
import { findServer } from './find-server';

/** Resolves once the node has reached the target. What the connection then carries is framed. */
export async function openTunnel(node: string, target: string): Promise<Socket> {
  const { url, token, ca } = await findServer();
  const { request } = await (url.startsWith('https:') ? import('node:https') : import('node:http'));
  const path = `/api/v1/nodes/${segment('name', node)}/tunnels/${segment('port', target)}`;
  const headers = { authorization: `Bearer ${token}`, connection: 'upgrade', upgrade: TUNNEL_PROTOCOL };
  const outgoing = request(url + path, { headers, ca, agent: false, timeout: 3 * TUNNEL_OPENS_WITHIN });
  return new Promise((resolve, reject) => {
    const fail = (error: unknown): void => {
      reject(unreachable(url, error));
    };
    outgoing
      .on('timeout', () => outgoing.destroy(new Error('it does not answer')))
      .on('error', fail)
      .on('upgrade', (_, socket: Socket, head: Buffer) => {
        socket.unshift(head);
        resolve(socket);
      })
      .on('response', (response: IncomingMessage) => {
        const otherwise = `${url} answered ${response.statusCode ?? 0}, and not as a Beachhead server does.`;
        buffer(response).then((content) => {
          reject(errorIn(content, otherwise));
        }, fail);
      })
      .end();
  });
}
