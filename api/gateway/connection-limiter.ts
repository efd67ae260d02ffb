import type { Socket } from 'node:net';
import { BeachheadError } from '../../model/errors';
import { GATEWAY_SHARE } from '../../model/limits';
import { networkOf } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';

/**
 * A connection younger than this is never dropped for a new one. A real site shows its certificate well within this
 * time, so a flood of anonymous connections cannot displace it first.
 */
const NEVER_EVICTED_WITHIN = 10 * SECOND;

type Peer = Pick<Socket, 'remoteAddress' | 'remotePort'>;

interface Connection {
  socket: Socket;
  since: number;
  client: string;
  share: (typeof GATEWAY_SHARE)['site' | 'anonymous'];
  classified?: Promise<void>;
}

/**
 * Limits each client's connections and requests, so that a client that floods the gateway or is slow cannot block
 * others. A client is one site or, until a connection has shown a certificate, all anonymous clients of one network.
 */
export class ConnectionLimiter {
  private readonly byPeer = new Map<string, Connection>();
  /** Each client's connections, the oldest first. */
  private readonly byClient = new Map<string, Set<Connection>>();
  private readonly requests = new Map<string, number>();

  connect(socket: Socket): void {
    if (socket.remoteAddress === undefined) return void socket.destroy();
    const peer = keyOf(socket);
    const client = networkOf(socket.remoteAddress);
    const connection = { socket, client, since: performance.now(), share: GATEWAY_SHARE.anonymous };
    this.byPeer.set(peer, connection);
    socket.once('close', () => {
      if (this.byPeer.get(peer) === connection) this.byPeer.delete(peer);
      this.untrack(connection);
    });
    this.track(connection);
  }

  /** Counts a request, and returns the function to call when it ends. `siteOf` is called once for each connection. */
  async request(peer: Peer, siteOf: () => Promise<string | undefined>): Promise<() => void> {
    const connection = this.byPeer.get(keyOf(peer));
    if (!connection) throw new BeachheadError('Unavailable', 'The connection has ended.');
    await (connection.classified ??= this.classify(connection, siteOf()));

    const { client, share } = connection;
    if ((this.requests.get(client) ?? 0) >= share.requests)
      throw new BeachheadError(
        'RateLimited',
        `This client has ${share.requests} requests under way, which is the limit. Wait for some to end.`,
      );
    this.count(client, 1);
    return () => {
      this.count(client, -1);
    };
  }

  /** Stops counting a connection, and so never drops it for a new one. */
  release(peer: Peer): void {
    const connection = this.byPeer.get(keyOf(peer));
    if (connection) this.untrack(connection);
  }

  dropAll(): void {
    for (const { socket } of this.byPeer.values()) socket.destroy();
  }

  private async classify(connection: Connection, site: Promise<string | undefined>): Promise<void> {
    // If the store is down, the connection stays anonymous, and its next request tries again.
    const client = await site.catch(() => (connection.classified = undefined));
    if (client === undefined || connection.socket.destroyed) return;
    this.untrack(connection);
    this.track(Object.assign(connection, { client, share: GATEWAY_SHARE.site }));
  }

  private track(connection: Connection): void {
    const open = this.byClient.get(connection.client) ?? new Set();
    this.byClient.set(connection.client, open.add(connection));
    if (open.size <= connection.share.connections) return;
    const [oldest = connection] = open;
    const evicted = performance.now() - oldest.since > NEVER_EVICTED_WITHIN ? oldest : connection;
    this.untrack(evicted);
    evicted.socket.destroy();
  }

  private untrack(connection: Connection): void {
    const open = this.byClient.get(connection.client);
    if (open?.delete(connection) && open.size === 0) this.byClient.delete(connection.client);
  }

  private count(client: string, change: number): void {
    const open = (this.requests.get(client) ?? 0) + change;
    if (open === 0) this.requests.delete(client);
    else this.requests.set(client, open);
  }
}

function keyOf({ remoteAddress, remotePort }: Peer): string {
  return [remoteAddress, remotePort].join(' ');
}
