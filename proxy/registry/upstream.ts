/** Asks one registry: it answers the registry's challenge, and follows its redirects. */
import { LRUCache } from 'lru-cache';
import { sha256 } from '../../adapters/pki/digest';
import { discard, type Reply } from '../../adapters/system/http-client';
import { readCapped } from '../../adapters/system/streams';
import type { Headers } from '../../model/proxies/cache/requests';
import { challengeIn, tokenIn, tokenUrlOf, type Challenge } from '../../model/proxies/registry/challenges';
import { MANIFEST_TYPES } from '../../model/proxies/registry/manifests';
import type { Registry } from '../../model/proxies/registry/settings';
import { Unreachable, type Parent, type ParentCall } from '../cache/parent';
import { MAX_REDIRECTS, targetOf } from '../cache/upstream';
import { Denied, NotFound, RegistryError } from './refusals';

const MAX_TOKEN_REPLY = 64 * 1024;
const USUAL_HEADERS = { 'user-agent': 'beachhead-proxy', 'accept-encoding': 'identity' };

export interface Question {
  repository: string;
  /** What follows the repository in the path, such as `manifests/latest`. */
  target: string;
  /** USER:PASSWORD. */
  login: string | undefined;
}

type Call = Pick<ParentCall, 'method' | 'headers' | 'signal'>;

interface Grant {
  challenge: Challenge & { scheme: 'bearer' };
  repository: string | undefined;
  login: string | undefined;
}

export class Upstream {
  readonly url: URL;
  /** Tells its content from that of other registries. */
  readonly key: string;
  /** Set if the URL is that of another mirror, which must be told whose images are meant. */
  private readonly namespace: string | undefined;
  private challenge: Challenge | undefined;
  /** Requests that need the same token wait for one answer. */
  private readonly tokens = new LRUCache<string, string, Grant>({
    max: 1000,
    ttl: 1,
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _old, { context, options }) => {
      const { token, lifetime } = await this.fetchToken(context);
      options.ttl = lifetime;
      return token;
    },
  });

  /** `link` has the proxy's CAs and its HTTP proxy, and obeys Retry-After. */
  constructor(
    { origin, host }: Registry,
    private readonly link: Parent,
  ) {
    this.url = new URL(origin);
    this.namespace = [this.url.host, this.url.host.replace(/^registry-1\./, '')].includes(host)
      ? undefined
      : host;
    this.key = [this.url.host, this.namespace].filter(Boolean).join(',');
  }

  /** Says whether the registry asks for a login. With one, it throws if that is refused. */
  async ping(login?: string): Promise<boolean> {
    const url = new URL('/v2/', this.url);
    const call = { method: 'GET', headers: {} };
    let reply = await this.send(url, call);
    await reply.body.dump();
    this.challenge = challengeIn(reply.headers['www-authenticate']);
    if (login !== undefined && this.challenge) {
      reply = await this.signedIn(url, call, undefined, login);
      await reply.body.dump();
    }
    const isRefusal = [401, 403].includes(reply.statusCode);
    if (isRefusal && login !== undefined)
      throw new Denied(`The registry ${this.url.host} refuses the login.`);
    if (isRefusal || reply.statusCode < 400) return isRefusal;
    throw new Unreachable(502, `${this.url.host} is no registry: it answers ${reply.statusCode} for /v2/.`);
  }

  /** Gives a 200 or, if a range was asked for, a 206 or a 416. */
  async get(question: Question, headers: Headers = {}, signal?: AbortSignal): Promise<Reply> {
    const { reply, place } = await this.follow(question, { method: 'GET', headers, signal });
    if ((headers.range === undefined ? [200] : [200, 206, 416]).includes(reply.statusCode)) return reply;
    await reply.body.dump();
    throw this.failureOf(question, reply.statusCode, place);
  }

  /** The headers of a manifest or a blob. */
  async describe(question: Question): Promise<Headers> {
    const { reply, place } = await this.follow(question, { method: 'HEAD', headers: {} });
    await reply.body.dump();
    if (reply.statusCode === 200) return reply.headers;
    if (place.origin === this.url.origin && [401, 403, 404].includes(reply.statusCode))
      throw this.failureOf(question, reply.statusCode, place);
    // A blob store's signed URL is often valid for GET only.
    const first = await this.get(question, { range: 'bytes=0-0' });
    discard(first);
    return first.headers;
  }

  private failureOf({ repository, target }: Question, status: number, place: URL): Error {
    const { host } = this.url;
    if (status === 404) {
      const [, endpoint = '', reference = ''] = /^(\w+)\/([^?]*)/.exec(target) ?? [];
      const code = endpoint === 'blobs' ? 'BLOB_UNKNOWN' : 'MANIFEST_UNKNOWN';
      return ['blobs', 'manifests'].includes(endpoint)
        ? new NotFound(code, `The registry ${host} has no ${reference} in ${repository}.`)
        : new NotFound('NAME_UNKNOWN', `The registry ${host} lists no ${endpoint} of ${repository}.`);
    }
    if (place.origin !== this.url.origin)
      return new Unreachable(502, `The registry's blob store ${place.host} answers ${status}.`);
    return status === 401 || status === 403
      ? new Denied(`The registry ${host} refuses access to ${repository}, or has no such repository.`)
      : new RegistryError(
          status >= 400 ? status : 502,
          'UNKNOWN',
          `The registry ${host} answers ${status} for ${repository}.`,
        );
  }

  /** Redirects are followed here, because a site's hosts may not be able to reach the blob store. */
  private async follow(question: Question, given: Call): Promise<{ reply: Reply; place: URL }> {
    const { repository, target, login } = question;
    const accept = target.startsWith('manifests/') ? MANIFEST_TYPES.join(', ') : '*/*';
    const call = { ...given, headers: { accept, ...given.headers } };
    let place = new URL(`/v2/${repository}/${target}`, this.url);
    if (this.namespace !== undefined) place.searchParams.set('ns', this.namespace);
    // Once a redirect has left the registry, no credential is sent, and no challenge is answered. Otherwise a blob
    // store could collect the login, or send it back to another of the registry's paths.
    for (let hops = 0, atHome = true; hops <= MAX_REDIRECTS; hops++) {
      atHome &&= place.origin === this.url.origin;
      const reply = await (atHome ? this.signedIn(place, call, repository, login) : this.send(place, call));
      const next = targetOf(reply, place);
      if (!next || !/^https?:$/.test(next.protocol)) return { reply, place };
      await reply.body.dump();
      place = next;
    }
    throw new Unreachable(502, `The registry ${this.url.host} redirects without end.`);
  }

  private async signedIn(
    url: URL,
    call: Call,
    repository: string | undefined,
    login: string | undefined,
  ): Promise<Reply> {
    const send = (authorization: string | undefined): Promise<Reply> =>
      this.send(url, { ...call, headers: { ...call.headers, authorization } });
    const first = await this.authorization(repository, login, false);
    const reply = await send(first);
    const challenge = reply.statusCode === 401 ? challengeIn(reply.headers['www-authenticate']) : undefined;
    if (!challenge) return reply;
    this.challenge = challenge;
    await reply.body.dump();
    // The token may have been revoked, or have expired by the registry's clock.
    const second = await this.authorization(repository, login, first !== undefined);
    return second === first ? reply : send(second);
  }

  private async authorization(
    repository: string | undefined,
    login: string | undefined,
    forceRefresh: boolean,
  ): Promise<string | undefined> {
    const { challenge } = this;
    if (challenge?.scheme !== 'bearer') return challenge && basic(login);
    const key = sha256(JSON.stringify([repository, login]));
    const context = { challenge, repository, login };
    // A token outlives its login, so a check of the login itself needs a new one.
    return `Bearer ${await this.tokens.forceFetch(key, { context, forceRefresh: forceRefresh || repository === undefined })}`;
  }

  private async fetchToken({
    challenge,
    repository,
    login,
  }: Grant): Promise<{ token: string; lifetime: number }> {
    const { host, origin } = this.url;
    const url = tokenUrlOf(challenge, origin, repository);
    if (!url)
      throw new Unreachable(502, `The registry ${host} names a token service that is not an HTTPS URL.`);
    const call = { method: 'GET', headers: { authorization: basic(login) } };
    const { statusCode, body } = await this.send(url, call, "The registry's token service");
    const found = tokenIn(String(await readCapped(body, MAX_TOKEN_REPLY, 'A token').catch(() => '')));
    if (statusCode === 200 && found) return found;
    if (statusCode < 400)
      throw new Unreachable(
        502,
        `The registry's token service ${url.host} answers ${statusCode}, with no token.`,
      );
    throw new Denied(
      `The registry ${host} refuses ${login === undefined ? 'anonymous clients' : 'the login'}.`,
    );
  }

  private send(url: URL, call: Call, elsewhere = "The registry's blob store"): Promise<Reply> {
    return this.link.fetch(url.origin, url.pathname + url.search, {
      ...call,
      headers: { ...USUAL_HEADERS, ...call.headers },
      title: url.origin === this.url.origin ? 'The registry' : elsewhere,
    });
  }
}

function basic(login: string | undefined): string | undefined {
  return login === undefined ? undefined : `Basic ${Buffer.from(login).toString('base64')}`;
}
