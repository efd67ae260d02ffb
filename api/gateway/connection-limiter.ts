import type { Socket } from 'node:net';
import { BeachheadError } from '../../model/errors';
import { GATEWAY_SHARE } from '../../model/limits';
import { networkOf } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';

/** A site has shown its certificate well within this, so a newcomer may take the place of an older stranger. */
const PLACE_IS_SAFE_FOR = 10 * SECOND;

type Peer = Pick<Socket, 'remoteAddress' | 'remotePort'>;

interface Connection {
  socket: Socket;
  since: number;
  client: string;
  share: (typeof GATEWAY_SHARE)['site' | 'anonymous'];
  sorted?: Promise<void>;
}

/**
 * Holds each client to its share of the gateway, so that one which floods or dawdles is in nobody else's way.
 * A client is a site or, until a connection has shown whose it is, all anonymous from one network.
 */
export class ConnectionLimiter {
  private readonly byPeer = new Map<string, Connection>();
  /** The oldest first. */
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
      this.unseat(connection);
    });
    this.seat(connection);
  }

  /** Returns what gives the request's place back. `siteOf` is asked once for a connection. */
  async request(peer: Peer, siteOf: () => Promise<string | undefined>): Promise<() => void> {
    const connection = this.byPeer.get(keyOf(peer));
    if (!connection) throw new BeachheadError('Unavailable', 'The connection has ended.');
    await (connection.sorted ??= this.sort(connection, siteOf()));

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

  dropAll(): void {
    for (const { socket } of this.byPeer.values()) socket.destroy();
  }

  private async sort(connection: Connection, site: Promise<string | undefined>): Promise<void> {
    // While the store is away nobody is known, and the next request asks again.
    const client = await site.catch(() => (connection.sorted = undefined));
    if (client === undefined || connection.socket.destroyed) return;
    this.unseat(connection);
    this.seat(Object.assign(connection, { client, share: GATEWAY_SHARE.site }));
  }

  private seat(connection: Connection): void {
    const seated = this.byClient.get(connection.client) ?? new Set();
    this.byClient.set(connection.client, seated.add(connection));
    if (seated.size <= connection.share.connections) return;
    const [oldest = connection] = seated;
    const loser = performance.now() - oldest.since > PLACE_IS_SAFE_FOR ? oldest : connection;
    this.unseat(loser);
    loser.socket.destroy();
  }

  private unseat(connection: Connection): void {
    const seated = this.byClient.get(connection.client);
    if (seated?.delete(connection) && seated.size === 0) this.byClient.delete(connection.client);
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
