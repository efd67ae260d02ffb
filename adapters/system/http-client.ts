import type { Readable } from 'node:stream';
import type { ConnectionOptions } from 'node:tls';
import { Agent, Pool, ProxyAgent, type Dispatcher } from 'undici';
import { authorizationOf } from './url-login';

export type Reply = Dispatcher.ResponseData;

export interface ClientOptions {
  connect: ConnectionOptions & { timeout: number };
  headersTimeout: number;
  bodyTimeout: number;
}

/** Connects directly, or through a plain HTTP proxy whose URL may hold a user name and password. */
export function httpClient(options: ClientOptions, httpProxy: string | undefined): Dispatcher {
  if (httpProxy === undefined) return new Agent({ ...options, autoSelectFamily: true });
  const url = new URL(httpProxy);
  return new ProxyAgent({
    ...options,
    uri: url.origin,
    token: authorizationOf(url),
    requestTls: options.connect,
    proxyTls: { timeout: options.connect.timeout },
    // Waiting for the proxy's answer to CONNECT is part of connecting, so its timeout follows the connect timeout.
    clientFactory: (origin, settings) =>
      new Pool(origin, { ...settings, headersTimeout: 2 * options.connect.timeout }),
    // Most proxies allow CONNECT to TLS ports only, so plain HTTP requests are forwarded without a tunnel.
    proxyTunnel: false,
  });
}

/** Lets go of a body that will not be read, however large it is. */
export function discard({ body }: { body: Readable }): void {
  body.on('error', () => undefined).destroy();
}
