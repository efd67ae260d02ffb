/** Answers one request of the OCI distribution API. */
import { createHash } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { discard } from '../../adapters/system/http-client';
import { noteSpentBuffer } from '../../adapters/system/spent-buffers';
import { readCapped } from '../../adapters/system/streams';
import { versionIn } from '../../model/proxies/cache/freshness';
import { asksForOwnImage, single } from '../../model/proxies/cache/requests';
import { MAX_LIST_SIZE, typeOfList } from '../../model/proxies/registry/lists';
import {
  locate,
  notMirrored,
  readRegistryRequest,
  type RegistryRequest,
} from '../../model/proxies/registry/requests';
import { SECOND } from '../../model/values/quantities';
import type { FileReply } from '../cache/bodies';
import { CACHE_STATUS, Delivery } from '../cache/delivery';
import type { Answer } from '../cache/fetcher';
import { Unreachable } from '../cache/parent';
import { TOKEN_PATH } from '../layout';
import { NotTheContent, type Access, type Pull } from './access';
import type { ClientLogins } from './client-logins';
import { wrongDigest, type Content, type Contents } from './contents';
import { Denied, NotFound, RegistryError } from './refusals';
import type { Source } from './source';
import type { Tags } from './tags';

export interface ExchangeParts {
  fqdn: string;
  sources: Source[];
  logins: ClientLogins;
  access: Access;
  contents: Contents;
  tags: Tags;
}

export class Exchange {
  constructor(
    private readonly parts: ExchangeParts,
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly hungUp: AbortSignal,
  ) {}

  /** Answers nginx's auth_request for a blob. nginx keeps a yes for as long as we say, and sends the object by itself. */
  authoriseBlob(): void {
    const target = single(this.request.headers['x-target']) ?? '';
    const asked = asksForOwnImage(target) ? undefined : readRegistryRequest('GET', target);
    const pull = asked?.what === 'blobs' ? this.pullOf(asked) : undefined;
    const entry =
      pull &&
      asked?.what === 'blobs' &&
      this.parts.contents.hit({ ...pull, kind: 'blobs', digest: asked.digest });
    // nginx caches in whole seconds, up to the end of the last one, so a second is taken off.
    const seconds = entry ? Math.max(0, Math.floor(this.parts.access.timeLeft(pull) / SECOND) - 1) : 0;
    this.response
      .writeHead(entry ? 200 : 403, {
        'x-object': entry ? entry.id : '',
        'x-accel-expires': seconds,
        'content-length': 0,
      })
      .end();
  }

  async giveToken(): Promise<void> {
    const { logins } = this.parts;
    const { method, url = '', headers } = this.request;
    // containerd tries OAuth's POST first, and falls back to GET after a 404.
    if (method !== 'GET') throw new RegistryError(404, 'UNSUPPORTED', 'Ask for a token with GET.');
    const login = /^basic /i.test(headers.authorization ?? '')
      ? logins.loginIn(headers.authorization)
      : undefined;
    // Only "docker login" asks with no scope. A pull's login is checked when the pull needs it, so it works in an outage.
    if (login !== undefined && !/[?&]scope=/.test(url)) await logins.check(login);
    this.sendJson(200, logins.tokenFor(login));
  }

  async answer(asked: RegistryRequest): Promise<void> {
    const { fqdn, contents, tags } = this.parts;
    if (!('name' in asked)) {
      if (asked.what === 'unsupported')
        throw new RegistryError(405, 'UNSUPPORTED', `${fqdn} is a mirror, and only lets images be pulled.`);
      if (asked.what === 'malformed')
        throw new RegistryError(400, 'NAME_INVALID', "That is no repository's name with a tag or a digest.");
      if (this.request.headers.authorization === undefined)
        throw new Denied('Get a token. It needs no login.');
      this.sendJson(200, {});
      return;
    }

    const pull = this.pullOf(asked);
    if (!pull)
      throw new NotFound(
        'NAME_UNKNOWN',
        notMirrored(fqdn, [asked.namespace, asked.name].filter(Boolean).join('/')),
      );
    try {
      if (asked.what === 'listing') await this.sendListing(pull, asked.name, asked.target);
      else if (asked.what === 'tag') {
        const { digest, answer } = await tags.resolve(pull, asked.tag);
        await this.send({ ...pull, kind: 'manifests', digest }, answer);
      } else {
        const content = { ...pull, kind: asked.what, digest: asked.digest };
        await this.send(content, await contents.answer(content, this.request.method === 'HEAD'));
      }
    } catch (error) {
      if (!(error instanceof Denied) || pull.source.storedLogin === undefined) throw error;
      // After a 401, the client would be told to log in, which cannot help.
      throw new RegistryError(403, 'DENIED', `${error.message} The proxy asked with its stored login.`);
    }
  }

  /** In a registry's error format, so that an engine shows the message. Any other error is thrown again. */
  fail(error: unknown): void {
    const { response } = this;
    if (response.headersSent || !(error instanceof RegistryError || error instanceof Unreachable))
      throw error;
    response.removeHeader('docker-content-digest');
    if (error instanceof Denied) response.setHeader('www-authenticate', this.challenge());
    if (error instanceof Unreachable && error.retryAt !== undefined)
      response.setHeader('retry-after', Math.max(1, Math.ceil((error.retryAt - Date.now()) / SECOND)));
    const { status, code } =
      error instanceof RegistryError
        ? error
        : error.answered === 429
          ? { status: 429, code: 'TOOMANYREQUESTS' }
          : { status: error.status, code: 'UNAVAILABLE' };
    this.sendJson(status, { errors: [{ code, message: error.message }] });
  }

  private pullOf({ name, namespace }: { name: string; namespace: string | undefined }): Pull | undefined {
    const { sources, logins } = this.parts;
    const found = locate(sources, name, namespace);
    if (!found) return undefined;
    const { registry: source, repository } = found;
    const isMirrorRequest = namespace !== undefined || !name.startsWith(`${source.name}/`);
    const login = logins.loginIn(this.request.headers.authorization);
    return { source, repository, ...logins.forPull(source, login, isMirrorRequest) };
  }

  /** The token service is named as the client has named the proxy, since that may be by an alias, an address or a port. */
  private challenge(): string {
    const { headers } = this.request;
    const [ownScheme, ownHost = ''] = single(headers['x-real-origin'])?.split('://') ?? [];
    // What ends TLS for a proxy must set X-Forwarded-For, to which nginx adds a second address.
    const isForwarded = single(headers['x-forwarded-for'])?.includes(',') === true;
    const scheme = single(headers['x-forwarded-proto']) ?? (isForwarded ? 'https' : ownScheme);
    const host = single(headers['x-forwarded-host']) ?? ownHost;
    const origin = `${scheme === 'http' ? 'http' : 'https'}://${/^[\w.:[\]-]+$/.test(host) ? host : this.parts.fqdn}`;
    const reason = this.parts.logins.isOutdated(headers.authorization)
      ? 'invalid_token'
      : 'insufficient_scope';
    const error = /^bearer /i.test(headers.authorization ?? '') ? `,error="${reason}"` : '';
    return `Bearer realm="${origin}${TOKEN_PATH}",service="${this.parts.fqdn}"${error}`;
  }

  private async send(content: Content, answer: Answer): Promise<void> {
    const { request, response, hungUp } = this;
    const { contents } = this.parts;
    const delivery = new Delivery(request, response, hungUp);
    response.setHeader('docker-content-digest', content.digest);
    if (answer.from === 'store') delivery.sendStored(answer.entry, answer.status).end();
    else if (answer.from === 'transfer')
      await delivery.sendGrowing(answer.transfer, answer.status, (range, signal) =>
        contents.fetchRange(content, range, signal),
      );
    else if (answer.method === 'HEAD') {
      const { size } = versionIn(answer.reply.headers);
      const length = size === undefined ? {} : { 'content-length': size };
      response
        .writeHead(200, { ...length, 'content-type': 'application/octet-stream', [CACHE_STATUS]: 'MISS' })
        .end();
    } else await this.sendUncached(content, answer.reply);
  }

  /** For what does not fit in the cache. */
  private async sendUncached(content: Content, whole: FileReply): Promise<void> {
    const { range } = this.request.headers;
    if (range !== undefined) discard(whole);
    const reply =
      range === undefined ? whole : await this.parts.contents.fetchRange(content, { range }, this.hungUp);
    const headers = Object.entries({ 'content-type': 'application/octet-stream', [CACHE_STATUS]: 'BYPASS' });
    for (const [name, value] of [...headers, ...Object.entries(reply.headers)])
      if (value !== undefined) this.response.setHeader(name, value);
    this.response.writeHead(reply.statusCode);
    await pipeline(reply.statusCode === 200 ? verified(content, reply.body) : reply.body, this.response);
  }

  /** Lists of tags and of referrers are not cached. */
  private async sendListing(pull: Pull, name: string, target: string): Promise<void> {
    const { source, repository } = pull;
    const { headers, body } = await this.parts.access.ask(pull, (login) =>
      source.upstream.get({ repository, target, login }, {}, this.hungUp),
    );
    // A redirect may lead anywhere, and a list has no digest to show that it is not, say, a page of the shop's router.
    const bytes = await readCapped(body, MAX_LIST_SIZE, 'A list').catch(() => undefined);
    const type = bytes && typeOfList(bytes.toString());
    if (type === undefined) throw new NotTheContent(pull);
    const passed = {
      'content-type': type,
      'oci-filters-applied': headers['oci-filters-applied'],
      // The next page is asked for here, under the name that the client uses.
      link: single(headers.link)?.replace(/<[^>?]*/, `</v2/${name}/${target.replace(/\?.*/, '')}`),
    };
    for (const [header, value] of Object.entries(passed))
      if (value !== undefined) this.response.setHeader(header, value);
    this.response.end(bytes);
  }

  private sendJson(status: number, body: object): void {
    const headers = {
      'content-type': 'application/json',
      'cache-control': 'no-store',
      'docker-distribution-api-version': 'registry/2.0',
    };
    this.response.writeHead(status, headers).end(JSON.stringify(body));
  }
}

/** The last chunk is held back until the digest is known to be right, so no client takes wrong content for whole. */
async function* verified(content: Content, body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const [algorithm = '', hex] = content.digest.split(':');
  const hash = createHash(algorithm);
  let last: Buffer | undefined;
  for await (const chunk of body) {
    if (last) yield last;
    hash.update((last = chunk));
    noteSpentBuffer(chunk);
  }
  if (hash.digest('hex') !== hex) throw wrongDigest(content);
  if (last) yield last;
}
