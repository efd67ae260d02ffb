import type { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { discard, type Reply } from '../../adapters/system/http-client';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { hasCode } from '../../model/errors';
import { afterReply, describeRefusals, type Refusals } from '../../model/proxies/cache/refusals';
import { single, type Headers, type Wanted } from '../../model/proxies/cache/requests';
import { MAX_SENTENCE_LENGTH, type ParentState } from '../../model/proxies/status';
import { describeLinkFailure, isTimeout } from '../../model/sites/link-failures';
import { MINUTE, SECOND } from '../../model/values/quantities';

const MAX_REDIRECTS = 5;
const TRIES_AFTER_RESET = 3;
const FIRST_PROBE_AFTER = 10 * SECOND;
const LAST_PROBE_AFTER = 2 * MINUTE;

/** The parent gave no usable answer. Clients get this status and message. */
export class Unreachable extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export interface ParentCall {
  method: string;
  headers: Headers;
  body?: Readable | string;
  signal?: AbortSignal;
  bodyTimeout?: number;
}

/** The server or proxy above this one, and what was last seen of it. */
export class Parent {
  private outage: string | undefined;
  private refusals: Refusals | undefined;
  private readonly prefix: string;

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
  async send(target: string, call: ParentCall): Promise<Reply> {
    try {
      const reply = await this.request(this.url.origin, this.prefix + target, call);
      // These come from something in between, such as a proxy above us whose own parent is down.
      const failed = [502, 503, 504].includes(reply.statusCode);
      this.note(failed ? this.answered(reply) : undefined);
      return reply;
    } catch (error) {
      if (error instanceof Unreachable) this.note(error.message);
      throw error;
    }
  }

  /** Asks for a file with a client's credential. A server error from the parent is thrown as `Unreachable`. */
  async fetch(wanted: Wanted, call: ParentCall): Promise<Reply> {
    const { spelling, credential, kind } = wanted;
    const { query, ...proof } = credential ?? {};
    const plain = { ...call.headers, 'accept-encoding': 'identity' };
    const target = query === undefined ? spelling : `${spelling}?${query}`;
    let reply = await this.send(target, { ...call, headers: { ...plain, ...proof } });

    // Follow redirects here, because a site's clients may not be able to reach the mirror that they point to.
    let place = new URL(this.url.origin + this.prefix + target);
    for (let hops = 0; kind !== 'other' && isRedirect(reply); hops++) {
      discard(reply);
      const location = single(reply.headers.location) ?? '';
      if (hops === MAX_REDIRECTS || !URL.canParse(location, place.href))
        throw new Unreachable(502, `The parent ${this.url.host} redirects without end.`);
      place = new URL(location, place);
      const headers = place.origin === this.url.origin ? { ...plain, ...proof } : withoutOurHeaders(plain);
      // A presigned URL is often valid for GET only.
      reply = await this.request(place.origin, place.pathname + place.search, {
        ...call,
        method: 'GET',
        headers,
      });
    }
    this.refusals = afterReply(this.refusals, wanted, reply.statusCode);
    if (reply.statusCode < 500 || reply.statusCode === 501) return reply;
    discard(reply);
    throw new Unreachable(reply.statusCode === 504 ? 504 : 502, this.answered(reply));
  }

  /** Turns an address on the parent into the same one on this proxy. */
  localise(location: string): string {
    const base = [this.url.origin + this.prefix, this.prefix].find((each) => location.startsWith(`${each}/`));
    return location.slice(base?.length ?? 0);
  }

  /** Brings `state` up to date. */
  async probe(): Promise<void> {
    const { refusals } = this;
    const reply = await this.send(refusals?.spelling ?? '/', { method: 'HEAD', headers: {} }).catch(
      () => undefined,
    );
    if (!reply) return;
    discard(reply);
    if (reply.statusCode !== refusals?.status) this.refusals = undefined;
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

  private async request(origin: string, path: string, call: ParentCall, tries = 1): Promise<Reply> {
    let reply: Reply;
    try {
      reply = await this.client.request({ origin, path, ...call });
    } catch (error) {
      call.signal?.throwIfAborted();
      // A connection that was kept open may have been closed just as we used it.
      const repeatable = ['GET', 'HEAD'].includes(call.method) && tries < TRIES_AFTER_RESET;
      if (repeatable && hasCode(error, 'UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'))
        return this.request(origin, path, call, tries + 1);
      const server = `${origin === this.url.origin ? 'The parent' : "The parent's mirror"} ${new URL(origin).host}`;
      throw new Unreachable(isTimeout(error) ? 504 : 502, describeLinkFailure(server, error));
    }
    // Whoever reads the body sees its error. One that nobody has begun to read must not end the process.
    reply.body.on('error', () => undefined);
    return reply;
  }

  private answered({ statusCode }: Reply): string {
    return `The parent ${this.url.host} answers with the error ${statusCode}.`;
  }

  private note(problem: string | undefined): void {
    if (problem === this.outage) return;
    this.log[problem === undefined ? 'info' : 'warn'](problem ?? 'The parent answers again.');
    this.outage = problem;
  }
}

function isRedirect({ statusCode, headers }: Reply): boolean {
  return [301, 302, 303, 307, 308].includes(statusCode) && headers.location !== undefined;
}

function withoutOurHeaders(headers: Headers): Headers {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !name.startsWith('x-')));
}
