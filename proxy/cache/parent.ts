import type { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { discard, type Reply } from '../../adapters/system/http-client';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { hasCode } from '../../model/errors';
import {
  afterReply,
  describeRefusals,
  isAway,
  isStillRefused,
  retryTimeIn,
  type Refusals,
} from '../../model/proxies/cache/refusals';
import type { Headers, Wanted } from '../../model/proxies/cache/requests';
import { PROBE_PATH } from '../../model/proxies/forwarding';
import { MAX_SENTENCE_LENGTH, type ParentState } from '../../model/proxies/status';
import { describeLinkFailure, isTimeout } from '../../model/sites/link-failures';
import { MINUTE, SECOND } from '../../model/values/quantities';

const TRIES_AFTER_RESET = 3;
const FIRST_PROBE_AFTER = 10 * SECOND;
const LAST_PROBE_AFTER = 2 * MINUTE;

/** The parent gave no usable answer. Clients get this status and message. */
export class Unreachable extends Error {
  /** The parent's own status, if it sent one. */
  readonly answered?: number;
  /** When the parent wants to be asked again. */
  readonly retryAt?: number;

  constructor(
    readonly status: number,
    message: string,
    { answered, retryAt }: Pick<Unreachable, 'answered' | 'retryAt'> = {},
  ) {
    super(message);
    this.answered = answered;
    this.retryAt = retryAt;
  }
}

export interface ParentCall {
  method: string;
  headers: Headers;
  body?: Readable | string;
  signal?: AbortSignal;
  /** What messages call the server, if it is neither the parent nor its mirror. */
  title?: string;
}

/** The server or proxy above this one, and what was last seen of it. */
export class Parent {
  private outage: string | undefined;
  private refusals: Refusals | undefined;
  /** By origin, since a mirror may send a Retry-After too. */
  private readonly retries = new Map<string, Unreachable>();
  readonly prefix: string;

  constructor(
    readonly url: URL,
    private client: Dispatcher,
    private readonly log: Log,
  ) {
    this.prefix = url.pathname.replace(/\/$/, '');
  }

  get state(): ParentState {
    const problem = this.outage ?? describeRefusals(this.url.host, this.refusals);
    return { reachable: this.outage === undefined, problem: problem?.slice(0, MAX_SENTENCE_LENGTH) };
  }

  /** Transfers that are under way finish on the old client. */
  switchTo(client: Dispatcher): void {
    this.client.close(() => undefined);
    this.client = client;
  }

  /** `target` is a path and query as a client writes them. */
  send(target: string, call: ParentCall): Promise<Reply> {
    return this.observed(this.request(this.url.origin, this.prefix + target, call), call);
  }

  /** Asks the parent or a mirror for a file. An answer that says "not now" is thrown as `Unreachable`. */
  async fetch(origin: string, path: string, call: ParentCall, again = true): Promise<Reply> {
    const waiting = this.waitingFor(origin);
    if (waiting) throw waiting;
    const asking = this.request(origin, path, call);
    const reply = await (origin === this.url.origin ? this.observed(asking, call) : asking);
    const { statusCode: answered, headers } = reply;
    if (!isAway(answered)) return reply;
    discard(reply);

    const retryAt = retryTimeIn(answered, headers, Date.now());
    // A load balancer sends these for one dead back end among several.
    if (again && call.method === 'GET' && retryAt === undefined && [502, 503].includes(answered))
      return this.fetch(origin, path, call, false);
    const status = answered === 429 || retryAt !== undefined ? 503 : answered === 504 ? 504 : 502;
    const failure = new Unreachable(status, this.answered(reply, call, origin), { answered, retryAt });
    if (retryAt !== undefined) this.retries.set(origin, failure);
    throw failure;
  }

  /** Counts the answer to a GET. `substitute` says what came in place of the file. */
  count(wanted: Wanted, status: number, substitute?: string): void {
    this.refusals = afterReply(this.refusals, wanted, status, substitute);
  }

  /** Turns an address on the parent into the same one on this proxy. */
  localise(location: string): string {
    const base = [this.url.origin + this.prefix, this.prefix].find((each) => location.startsWith(`${each}/`));
    return location.slice(base?.length ?? 0);
  }

  /** Brings `state` up to date. */
  async probe(): Promise<void> {
    if (this.waitingFor(this.url.origin)) return;
    const { refusals } = this;
    const ask = (method: string): Promise<Reply | undefined> =>
      this.send(refusals?.spelling ?? PROBE_PATH, { method, headers: {} }).then(
        (reply) => (discard(reply), reply),
        () => undefined,
      );
    const head = refusals ? undefined : await ask('HEAD');
    const reply = head && head.statusCode < 500 ? head : await ask('GET');
    if (reply && refusals && !isStillRefused(refusals, reply.statusCode, reply.headers))
      this.refusals = undefined;
  }

  /** Asks a troubled parent again, ever more rarely. Otherwise a problem would last until the next client's request. */
  async watch(stop: AbortSignal): Promise<void> {
    await this.probe();
    for (let wait = FIRST_PROBE_AFTER; !stop.aborted;) {
      await pause(wait, stop);
      if (this.state.problem !== undefined) await this.probe();
      wait = this.state.problem === undefined ? FIRST_PROBE_AFTER : Math.min(wait * 1.25, LAST_PROBE_AFTER);
    }
  }

  private waitingFor(origin: string): Unreachable | undefined {
    if ((this.retries.get(origin)?.retryAt ?? 0) <= Date.now()) this.retries.delete(origin);
    return this.retries.get(origin);
  }

  /** A HEAD that fails is no sign of an outage, since some parents fail every HEAD. One that times out is. */
  private async observed(asking: Promise<Reply>, call: ParentCall): Promise<Reply> {
    const { method } = call;
    try {
      const reply = await asking;
      // These come from something in between, such as a proxy above us whose own parent is down.
      if (![502, 503, 504].includes(reply.statusCode)) this.note(undefined);
      else if (method !== 'HEAD') this.note(this.answered(reply, call, this.url.origin));
      return reply;
    } catch (error) {
      if (error instanceof Unreachable && (method !== 'HEAD' || error.status === 504))
        this.note(error.message);
      throw error;
    }
  }

  private async request(origin: string, path: string, call: ParentCall, tries = 1): Promise<Reply> {
    const { title = origin === this.url.origin ? 'The parent' : "The parent's mirror", ...options } = call;
    let reply: Reply;
    try {
      reply = await this.client.request({ origin, path, ...options });
    } catch (error) {
      call.signal?.throwIfAborted();
      // A connection that was kept open may have been closed just as we used it.
      const repeatable = ['GET', 'HEAD'].includes(call.method) && tries < TRIES_AFTER_RESET;
      if (repeatable && hasCode(error, 'UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'))
        return this.request(origin, path, call, tries + 1);
      const server = `${title} ${new URL(origin).host}`;
      throw new Unreachable(isTimeout(error) ? 504 : 502, describeLinkFailure(server, error));
    }
    // Whoever reads the body sees its error. One that nobody has begun to read must not end the process.
    reply.body.on('error', () => undefined);
    return reply;
  }

  private answered({ statusCode }: Reply, { title }: ParentCall, origin: string): string {
    const server = title === undefined ? `The parent ${this.url.host}` : `${title} ${new URL(origin).host}`;
    return `${server} answers with the error ${statusCode}.`;
  }

  private note(problem: string | undefined): void {
    if (problem === this.outage) return;
    this.log[problem === undefined ? 'info' : 'warn'](problem ?? 'The parent answers again.');
    this.outage = problem;
  }
}
