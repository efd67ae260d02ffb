import { Dealer } from 'zeromq';
import { MINUTE } from '../../model/values/quantities';
import { TO_MASTER } from './sockets';

/** ZeroMQ allows a process 1,023 sockets. */
const MAX_LINES = 1000;
const KEEP_IDLE = 8;
/** Longer than a minion waits. */
const REPLY_WITHIN = 3 * MINUTE;

/**
 * Connections to the master's request port, each with at most one request on it. To share one, a broker must
 * put the minion's address in front of each request, and a Salt 3008 master cannot read a request that has one.
 */
export class RequestLines {
  private readonly lines = new Set<Dealer>();
  private idle: Dealer[] = [];
  private endpoint: string | undefined;

  open(endpoint: string): void {
    this.endpoint = endpoint;
  }

  /** What was on its way is dropped, and so is all that comes until `open`. Minions repeat what still matters. */
  close(): void {
    for (const line of this.lines) line.close();
    this.lines.clear();
    this.idle = [];
    this.endpoint = undefined;
  }

  /** Gives nothing if the request was dropped. */
  async ask(request: Buffer[]): Promise<Buffer[] | undefined> {
    const line = this.idle.pop() ?? this.newLine();
    if (!line) return undefined;
    const reply = await line
      .send(request)
      .then(() => line.receive())
      .catch(() => undefined);
    // A late reply must not be taken for the next request's.
    if (reply && !line.closed && this.idle.length < KEEP_IDLE) this.idle.push(line);
    else if (this.lines.delete(line)) line.close();
    return reply;
  }

  private newLine(): Dealer | undefined {
    if (this.endpoint === undefined || this.lines.size >= MAX_LINES) return undefined;
    const line = new Dealer({ ...TO_MASTER, receiveTimeout: REPLY_WITHIN });
    this.lines.add(line);
    line.connect(this.endpoint);
    return line;
  }
}
