import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { discard, type Reply } from '../../adapters/system/http-client';
import { isClientInfo, single, type Headers } from '../../model/proxies/cache/requests';
import type { FileReply } from './bodies';
import type { Parent } from './parent';
import type { UyuniLogin } from './uyuni-login';

/** Hop-by-hop headers, and those between nginx and the cache. X-Accel headers would let a parent control nginx. */
const NOT_FORWARDED =
  /^(connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|host|proxy-.*|x-real-(ip|origin)|x-accel-.*)$/;

/** Uyuni puts the proxy's name into what it serves here, which it does only for a proxy that has logged in. */
const NEEDS_LOGIN = /^\/(cblr|cobbler|download|ks|ty|ty-cksm|XMLRPC)([/?]|$)/;
/** Under /download, Uyuni answers these with the proxy's name in place of its own. */
const RENAMING = /^\/(cblr\/svc\/op\/(ks|autoinstall)\/|cobbler_api([/?]|$))/;

/** Forwards the requests that are not cacheable. */
export class Relay {
  constructor(
    private readonly parent: Parent,
    /** Only under Uyuni. */
    private readonly login: UyuniLogin | undefined,
    private readonly fqdn: string,
  ) {}

  /** The headers that describe a client to the parent, apart from its credential. */
  async clientHeaders({ headers, url = '' }: IncomingMessage): Promise<Headers> {
    const token = NEEDS_LOGIN.test(url) ? await this.login?.token() : undefined;
    const appended = (name: string, own: string | undefined): Headers => ({
      [name]: [single(headers[name]), own].filter(Boolean).join(',') || undefined,
    });
    return {
      ...without(headers, (name) => !isClientInfo(name)),
      ...appended('x-rhn-ip-path', single(headers['x-real-ip'])),
      ...appended('x-rhn-proxy-auth', token),
      ...(this.login && {
        'x-forwarded-host': single(headers['x-forwarded-host']) ?? this.fqdn,
        'x-rhn-proxy-version': '5.5.0',
        'x-rhn-transport-capability': 'follow-redirects=3',
      }),
    };
  }

  async pass(request: IncomingMessage, response: ServerResponse, signal: AbortSignal): Promise<void> {
    const { method = 'GET', url = '/' } = request;
    const target = this.login && RENAMING.test(url) ? `/download${url}` : url;
    const hasBody = Number(request.headers['content-length']) > 0 || 'transfer-encoding' in request.headers;
    const send = async (): Promise<Reply> => {
      const headers = { ...without(request.headers), ...(await this.clientHeaders(request)) };
      return this.parent.send(target, { method, headers, signal, body: hasBody ? request : undefined });
    };
    let reply = await send();
    // A request with a body cannot be sent again. When its client retries, the proxy logs in afresh.
    if (this.login?.wasRefusedIn(reply.headers) && !hasBody) {
      discard(reply);
      reply = await send();
    }
    await this.sendOn(reply, response);
  }

  async sendOn({ statusCode, headers, body }: FileReply, response: ServerResponse): Promise<void> {
    const location = single(headers.location);
    response.writeHead(statusCode, {
      ...without(headers, (name) => name === 'x-cache-status'),
      ...(location !== undefined && { location: this.parent.localise(location) }),
    });
    await pipeline(body, response);
  }
}

function without(headers: Headers, unwanted: (name: string) => boolean = () => false): Headers {
  return Object.fromEntries(
    Object.entries(headers).filter(([name]) => !NOT_FORWARDED.test(name) && !unwanted(name)),
  );
}
