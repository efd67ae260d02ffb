/** Answers the requests that nginx passes on. */
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { discard } from '../../adapters/system/http-client';
import type { Log } from '../../adapters/system/log';
import { imageLinkIn, type ImageLink } from '../../model/boot/saltboot';
import { messageOf } from '../../model/errors';
import { validatorsFor, versionIn } from '../../model/proxies/cache/freshness';
import {
  asksForOwnImage,
  channelToken,
  isForOneInstallation,
  single,
  wantedBy,
  withCookie,
} from '../../model/proxies/cache/requests';
import { PROXY_HEALTH_PATH } from '../../model/proxies/files';
import { isForwarded, notForwarded } from '../../model/proxies/forwarding';
import type { ProxyLinks } from '../../model/proxies/status';
import { SECOND } from '../../model/values/quantities';
import type { CacheSettings } from '../configuration';
import { FILES, INTERNAL } from '../layout';
import { readNote } from '../notes';
import type { Mirror } from '../registry/mirror';
import type { Authorisations } from './authorisations';
import type { FileReply } from './bodies';
import type { Cache } from './cache';
import { CACHE_STATUS, Delivery } from './delivery';
import type { ImageLinks } from './image-links';
import { Unreachable, type Parent } from './parent';
import type { Relay } from './relay';
import type { CacheRequest, Upstream } from './upstream';

const CONDITIONS = ['range', 'if-modified-since', 'if-none-match'];

/** In a registry's error format, so that an engine shows the message. */
const NO_OWN_IMAGES = JSON.stringify({
  errors: [{ code: 'NAME_UNKNOWN', message: "Beachhead's own images are never pulled through a proxy" }],
});

export interface FrontParts {
  cache: Cache;
  imageLinks: ImageLinks;
  relay: Relay;
  parent: Parent;
  upstream: Upstream;
  authorisations: Authorisations;
  mirror: Mirror | undefined;
  site: Pick<CacheSettings, 'fqdn' | 'forwarded'>;
  /** Until the store is loaded, every file would look like a miss. */
  loaded: Promise<unknown>;
  log: Log;
}

export function front(parts: FrontParts): RequestListener {
  return (request, response) => {
    new Exchange(parts, request, response).run().catch((error: unknown) => {
      // After the headers, only a broken connection can tell a client that the body is incomplete.
      if (response.headersSent || response.closed) return void response.destroy();
      if (!(error instanceof Unreachable)) parts.log.error(messageOf(error));
      else if (error.retryAt !== undefined)
        response.setHeader('retry-after', Math.max(1, Math.ceil((error.retryAt - Date.now()) / SECOND)));
      response.writeHead(error instanceof Unreachable ? error.status : 500, { 'content-type': 'text/plain' });
      return void response.end(`${messageOf(error)}\n`);
    });
  };
}

class Exchange {
  private readonly hungUp = new AbortController();
  private readonly delivery: Delivery;

  constructor(
    private readonly parts: FrontParts,
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
  ) {
    this.delivery = new Delivery(request, response, this.hungUp.signal);
    response.once('close', () => {
      if (!response.writableFinished) this.hungUp.abort();
    });
  }

  async run(): Promise<void> {
    const { cache, relay, upstream, mirror, loaded, site } = this.parts;
    const { fqdn, forwarded } = site;
    const { request, response, delivery } = this;
    const { method = '', url = '', headers } = request;
    if (url === PROXY_HEALTH_PATH) return this.answerHealth();
    if (url === INTERNAL.authorisation) return void response.writeHead(...this.authorise()).end();
    if (asksForOwnImage(url))
      return void response.writeHead(404, { 'content-type': 'application/json' }).end(NO_OWN_IMAGES);
    const mirrored = mirror?.answer(request, response, this.hungUp.signal);
    if (mirrored) return mirrored;
    if (forwarded && !isForwarded(url, forwarded))
      return void response.writeHead(403, { 'content-type': 'text/plain' }).end(`${notForwarded(fqdn)}\n`);

    const link = imageLinkIn(method, url);
    if (link) return this.redirectToImage(link);
    const wanted = wantedBy(method, url, headers);
    if (!wanted) return relay.pass(request, response, this.hungUp.signal);
    await loaded;
    const cacheRequest = { ...wanted, headers: await relay.clientHeaders(request) };
    const answer = isForOneInstallation(wanted.path)
      ? await cache.answerByChecksum(cacheRequest, method === 'HEAD')
      : await cache.answer(cacheRequest, method === 'HEAD');
    if (!answer) return relay.pass(request, response, this.hungUp.signal);
    if (answer.from === 'store') return void delivery.sendStored(answer.entry, answer.status).end();
    if (answer.from === 'transfer')
      return delivery.sendGrowing(answer.transfer, answer.status, (range, signal) =>
        upstream.get(cacheRequest, range, signal),
      );
    if (answer.method === 'HEAD') return void this.sendHeadersOnly(answer.reply).end();
    return this.sendUncached(answer.reply, withCookie(cacheRequest) ?? cacheRequest);
  }

  private async redirectToImage(link: ImageLink): Promise<void> {
    const { imageLinks, relay, loaded } = this.parts;
    await loaded;
    const found = await imageLinks.resolve(link, await relay.clientHeaders(this.request));
    if (typeof found !== 'string') return relay.sendOn(found, this.response);
    return void this.response.writeHead(301, { location: found, 'content-length': 0 }).end();
  }

  /** The node asks for JSON, and so can report a parent that is away even if the proxy cannot reach the server. */
  private async answerHealth(): Promise<void> {
    if (this.request.headers.accept !== 'application/json') return void this.response.end('ok\n');
    const links: ProxyLinks = {
      parent: this.parts.parent.state,
      saltProblem: await readNote(FILES.saltFault),
    };
    return void this.response
      .writeHead(200, { 'content-type': 'application/json' })
      .end(JSON.stringify(links));
  }

  /** Answers nginx's auth_request. nginx caches a success for as long as we say, so later hits do not reach us. */
  private authorise(): [status: number, headers: Record<string, number>] {
    const { headers } = this.request;
    const credential = channelToken(single(headers['x-query']) ?? '', headers);
    const left = this.parts.authorisations.timeLeft({
      path: '',
      channel: single(headers['x-channel']),
      credential,
    });
    // nginx caches in whole seconds, up to the end of the last one, so a second is taken off.
    const seconds = Math.max(0, Math.floor(left / SECOND) - 1);
    return [left > 0 ? 200 : 403, { 'x-accel-expires': seconds, 'content-length': 0 }];
  }

  /** Passes on a refusal, or the answer to a client's own HEAD, with the validators that a GET would have. */
  private sendHeadersOnly({ statusCode, headers }: FileReply): ServerResponse {
    const { modified, size } = versionIn(headers);
    const location = single(headers.location);
    const found = {
      ...validatorsFor(modified, size),
      'content-length': size,
      'content-type': headers['content-type'],
      'accept-ranges': 'bytes',
      [CACHE_STATUS]: 'MISS',
    };
    const refused = {
      'content-length': 0,
      'www-authenticate': headers['www-authenticate'],
      'retry-after': headers['retry-after'],
      location: location && this.parts.parent.localise(location),
    };
    const given = Object.entries(statusCode === 200 ? found : refused).filter(
      ([, value]) => value !== undefined,
    );
    return this.response.writeHead(statusCode, Object.fromEntries(given));
  }

  private async sendUncached(first: FileReply, cacheRequest: CacheRequest): Promise<void> {
    const { upstream, relay } = this.parts;
    let reply = first;
    // The cache asked for the whole file, which is not what this client wants.
    if (reply.statusCode === 200 && CONDITIONS.some((name) => name in this.request.headers)) {
      discard(reply);
      const { modified, size, etag = '' } = versionIn(reply.headers);
      if (this.delivery.rangeOf(size, { ...validatorsFor(modified, undefined), etag }) === 'unsatisfiable')
        return void this.delivery.refuseRange(size).end();
      const asked = [...CONDITIONS, 'if-range'].map((name) => [name, this.request.headers[name]] as const);
      reply = await upstream.get(cacheRequest, Object.fromEntries(asked), this.hungUp.signal);
    }
    // A client that got a load balancer's cookie would send it back, and some of its requests would pass the cache by.
    if (cacheRequest.kind !== 'other' || reply.statusCode === 404) delete reply.headers['set-cookie'];
    if (reply.statusCode < 400) this.response.setHeader(CACHE_STATUS, 'BYPASS');
    await relay.sendOn(reply, this.response);
    return undefined;
  }
}
