/** Lets a route take over its connection, after the same hooks and checks as any other request. */
import type { EventEmitter } from 'node:events';
import { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { asTunnelWire } from '../adapters/system/tunnel-frames';
import { invalid } from '../model/errors';
import { TUNNEL_PROTOCOL } from '../model/nodes/tunnels';

interface Reply {
  code(status: number): { headers(values: Record<string, string>): { send(): unknown } };
}

const upgrading = new WeakMap<object, { socket: Socket; response: ServerResponse }>();

/** Java's HTTP client offers "Upgrade: h2c" with any plain request, and Node would then not read that request's body. */
export class UpgradingOnlyToTunnels extends IncomingMessage {
  get upgrade(): boolean {
    return this.headers.upgrade === TUNNEL_PROTOCOL;
  }

  set upgrade(_: boolean) {
    // Node's own verdict is not used.
  }
}

export function routeUpgrades(app: {
  server: EventEmitter;
  routing(request: never, reply: never): void;
}): void {
  app.server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on('error', () => undefined).unshift(head);
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.once('finish', () => {
      if (response.statusCode !== 101) socket.destroySoon();
    });
    upgrading.set(request, { socket, response });
    app.routing(request as never, response as never);
  });
}

/** Refuses an ordinary request. Returns a function that answers 101, and gives the connection. */
export function requireUpgrade(request: { raw: object }, reply: Reply): () => Promise<Socket> {
  const held = upgrading.get(request.raw);
  if (!held)
    throw invalid(
      `Upgrade: must be ${TUNNEL_PROTOCOL}, over HTTP/1.1. A reverse proxy before the server must pass that header on.`,
    );
  const { socket, response } = held;
  return async () => {
    await new Promise((resolve) => {
      response.once('finish', resolve).once('close', resolve);
      // A response whose client has left already has neither event.
      if (socket.destroyed) resolve(undefined);
      reply.code(101).headers({ connection: 'upgrade', upgrade: TUNNEL_PROTOCOL }).send();
    });
    response.detachSocket(socket);
    // An HTTP server does this for its own responses, and whoever counts requests waits for it.
    response.emit('close');
    return asTunnelWire(socket);
  };
}
