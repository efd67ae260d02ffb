/** Asks the parent for one file, and tells the file from what a server or a filter sends in its place. */
import { discard } from '../../adapters/system/http-client';
import { messageOf } from '../../model/errors';
import { mayBeTheFile, saysCutOff } from '../../model/proxies/cache/content';
import { isEncoded } from '../../model/proxies/cache/freshness';
import type { Checksum } from '../../model/proxies/cache/listings';
import { kindOf, single, type Headers, type Wanted } from '../../model/proxies/cache/requests';
import { examined, type FileReply } from './bodies';
import { Unreachable, type Parent, type ParentCall } from './parent';
import type { Background } from './transfer';

export const MAX_REDIRECTS = 5;
const TRIES_AFTER_BREAK = 3;

/** One request, as the cache handles it. */
export interface CacheRequest extends Wanted {
  /** The headers that describe the client to the parent. */
  headers: Headers;
  background?: Background;
  /** What the parent has just stated for the file. */
  checksum?: Checksum;
}

/** The parent answered with something else, such as a sign-in page. To a credential, that is a no. */
export class NotTheFile extends Unreachable {
  constructor(what: string) {
    super(502, `In place of the file, the parent sends ${what}.`);
  }
}

/** The parent is Uyuni's own proxy, and says that it cannot reach the server above it. */
export class CutOff extends Unreachable {
  constructor() {
    super(502, 'The parent cannot reach its own parent.');
  }
}

/** The same client's request for another file of the repository. */
export function forPath(request: CacheRequest, path: string): CacheRequest {
  return {
    ...request,
    path,
    spelling: path.split('/').map(encodeURIComponent).join('/'),
    kind: kindOf(path),
    checksum: undefined,
  };
}

export class Upstream {
  constructor(private readonly parent: Parent) {}

  head(request: CacheRequest): Promise<FileReply> {
    return this.fetch(request, { method: 'HEAD', headers: request.headers });
  }

  async get(request: CacheRequest, more: Headers = {}, signal?: AbortSignal): Promise<FileReply> {
    const ask = (headers: Headers): Promise<FileReply> =>
      this.fetch(request, { method: 'GET', headers: { ...request.headers, ...headers }, signal });
    try {
      let reply = await ask(more);
      if (more.range !== undefined && failsForRange(request, reply)) {
        discard(reply);
        reply = await ask({ ...more, range: undefined });
      }
      this.parent.count(request, reply.statusCode);
      return reply;
    } catch (error) {
      if (error instanceof NotTheFile) this.parent.count(request, 200, error.message);
      else if (error instanceof Unreachable && error.answered) this.parent.count(request, error.answered);
      throw error;
    }
  }

  private async fetch(wanted: Wanted, call: ParentCall, tries = 1): Promise<FileReply> {
    const { reply, movedTo } = await this.follow(wanted, call);
    const { statusCode, headers } = reply;
    if (statusCode === 404 && headers['x-rhn-fault-code'] && (wanted.channel ?? saysCutOff(headers))) {
      discard(reply);
      throw new CutOff();
    }
    if (statusCode !== 200 || (call.method === 'HEAD' && !movedTo)) return reply;

    let file;
    try {
      file = await examined(wanted.path, reply);
    } catch (error) {
      discard(reply);
      call.signal?.throwIfAborted();
      if (tries < TRIES_AFTER_BREAK) return this.fetch(wanted, call, tries + 1);
      throw new Unreachable(502, `The transfer from the parent broke off: ${messageOf(error)}`);
    }
    const { form, start } = file;
    const strayed =
      movedTo && form !== 'right' && (form !== 'unknown' || !mayBeTheFile(wanted.spelling, movedTo, headers));
    if (!strayed && form !== 'fault' && (form !== 'page' || wanted.kind === 'other')) return file;
    discard(file);
    if (form === 'fault')
      throw saysCutOff(headers, start) ? new CutOff() : new NotTheFile('an XML-RPC fault');
    throw new NotTheFile(movedTo ? redirectTo(movedTo) : 'a page, as a portal or a web filter does');
  }

  /** Redirects are followed here, because a site's clients may not be able to reach the mirror that they point to. */
  private async follow(wanted: Wanted, call: ParentCall): Promise<{ reply: FileReply; movedTo?: URL }> {
    const { parent } = this;
    const { spelling, credential, kind } = wanted;
    const { query, ...proof } = credential ?? {};
    const plain = {
      ...call.headers,
      'accept-encoding': 'identity',
      // A cache in between, such as the squid of Uyuni's own proxy, would answer with old metadata.
      ...(kind !== 'package' && { 'cache-control': 'max-age=0' }),
    };
    const { origin } = parent.url;
    const path = parent.prefix + spelling + (query === undefined ? '' : `?${query}`);
    let place = new URL(origin + path);
    let reply = await parent.fetch(origin, path, { ...call, headers: { ...plain, ...proof } });

    // Some load balancers redirect a client until it returns their cookie.
    const cookies = proof.cookie === undefined ? [] : [proof.cookie];
    for (let hops = 0; ; hops++) {
      const next = kind === 'other' ? undefined : targetOf(reply, place);
      if (!next || next.pathname === `${place.pathname}/`)
        return { reply, movedTo: hops > 0 ? place : undefined };
      discard(reply);
      if (hops === MAX_REDIRECTS) throw new NotTheFile('redirects without end');
      if (place.origin === origin)
        cookies.push(...[reply.headers['set-cookie'] ?? []].flat().map((each) => each.replace(/;.*/, '')));
      place = next;
      const headers =
        place.origin === origin ? { ...plain, ...proof, cookie: cookies.join('; ') || undefined } : plain;
      // A presigned URL is often valid for GET only.
      const hop = { ...call, method: 'GET', headers: forAnotherPlace(headers, place.origin === origin) };
      reply = await parent.fetch(place.origin, place.pathname + place.search, hop).catch((error: unknown) => {
        // A sign-in server that the site cannot reach must not pass for an outage, in which an old token is served.
        const named = mayBeTheFile(spelling, next, {});
        throw error instanceof Unreachable && !named && !error.answered
          ? new NotTheFile(redirectTo(next))
          : error;
      });
    }
  }
}

/** Uyuni may not find a package by a range, and filters refuse a part because they cannot scan it. */
function failsForRange({ path }: Wanted, { statusCode, headers }: FileReply): boolean {
  // A range of an encoded body cannot be decoded. A .gz file's encoding is nearly always its own compression.
  if (statusCode === 206) return isEncoded(headers) && !path.endsWith('.gz');
  return statusCode >= 400 && statusCode !== 416;
}

export function targetOf({ statusCode, headers }: FileReply, from: URL): URL | undefined {
  const location = single(headers.location);
  const isRedirect = [301, 302, 303, 307, 308].includes(statusCode) && location !== undefined;
  return isRedirect && URL.canParse(location, from.href) ? new URL(location, from) : undefined;
}

/** The query is left out, since it may hold the client's token. */
function redirectTo({ origin, pathname }: URL): string {
  return `a redirect to ${origin}${pathname}`;
}

/** Conditions are dropped, since a sign-in page would answer them with a 304 that looks like the file's. */
function forAnotherPlace(headers: Headers, isParent: boolean): Headers {
  const dropped = isParent ? /^if-(none|modified)-/ : /^(if-(none|modified)-|x-)/;
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !dropped.test(name)));
}
