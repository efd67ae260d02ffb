import { Dealer } from 'zeromq';
import { MINUTE } from '../../model/values/quantities';
import { TO_MASTER } from './sockets';

/** ZeroMQ allows a process 1,023 sockets. */
const MAX_SOCKETS = 1000;
const KEEP_IDLE = 8;
/** An idle connection costs keepalives for as long as it is kept. */
const KEEP_IDLE_FOR = 2 * MINUTE;
/** Longer than a minion waits. */
const REPLY_WITHIN = 3 * MINUTE;

/**
 * Connections to the master's request port, each with at most one request on it. To share one, a broker must
 * put the minion's address in front of each request, and a Salt 3008 master cannot read a request that has one.
 */
export class RequestPool {
  private readonly sockets = new Set<Dealer>();
  private idle: Dealer[] = [];
  private endpoint: string | undefined;
  private readonly unused = setTimeout(() => {
    for (const socket of this.idle.splice(0)) if (this.sockets.delete(socket)) socket.close();
  }, KEEP_IDLE_FOR).unref();

  open(endpoint: string): void {
    this.endpoint = endpoint;
  }

  /** Drops the requests in flight, and all new ones until `open` is called. Minions retry those that still matter. */
  close(): void {
    for (const socket of this.sockets) socket.close();
    this.sockets.clear();
    this.idle = [];
    this.endpoint = undefined;
  }

  /** Gives nothing if the request was dropped. */
  async ask(request: Buffer[]): Promise<Buffer[] | undefined> {
    const socket = this.idle.pop() ?? this.newSocket();
    if (!socket) return undefined;
    const reply = await socket
      .send(request)
      .then(() => socket.receive())
      .catch(() => undefined);
    // A socket that timed out is not reused, or its late reply would be taken for the next request's.
    if (reply && !socket.closed && this.idle.length < KEEP_IDLE) this.idle.push(socket);
    else if (this.sockets.delete(socket)) socket.close();
    this.unused.refresh();
    return reply;
  }

  private newSocket(): Dealer | undefined {
    if (this.endpoint === undefined || this.sockets.size >= MAX_SOCKETS) return undefined;
    const socket = new Dealer({ ...TO_MASTER, receiveTimeout: REPLY_WITHIN });
    this.sockets.add(socket);
    socket.connect(this.endpoint);
    return socket;
  }
}
