import type { Readable } from 'node:stream';
import { createSecureContext } from 'node:tls';
import { request, type Dispatcher } from 'undici';
import type { z } from 'zod';
import { BeachheadError, isErrorCode, messageOf } from '../../model/errors';
import { errorReply } from '../../model/sites/gateway';
import { UPLINK_HEADER } from '../../model/sites/uplinks';
import { parseDocument } from '../../model/values/parse';
import { SECOND } from '../../model/values/quantities';
import { httpClient, type Reply } from '../system/http-client';

/**
 * How to connect to the gateway. Without `root` the gateway is not verified, which is only for fetching the root
 * certificate that a join token pins.
 */
export interface GatewayRoute {
  root?: string;
  certificate?: string;
  key?: string;
  httpProxy?: string;
}

interface Call {
  method?: 'GET' | 'POST' | 'PUT';
  headers?: Record<string, string>;
  /** A stream is used up by an address that fails, so each address gets a new one. */
  body?: string | Buffer | (() => Readable);
  signal?: AbortSignal;
  /** This timeout also runs while the body is being sent, so a large upload needs more than the default. */
  headersTimeout?: number;
  bodyTimeout?: number;
}

/** HTTP calls to the gateway. It stays with an address while that one answers, then tries the others. */
export class GatewayClient {
  addresses: string[];
  /** The digest of the uplink that the server wants, by its reply to the last check-in. */
  uplinkDigest: string | undefined;
  /** Made by the first call, so that a damaged key fails calls, and does not stop a node that could go on healing. */
  private agent: Dispatcher | undefined;
  /** The agents of earlier routes, kept until their transfers have finished. */
  private readonly draining = new Set<Dispatcher>();

  constructor(
    addresses: string[],
    public route: GatewayRoute,
  ) {
    this.addresses = [...addresses];
  }

  /** Later calls take the new route. Those under way are not disturbed. */
  reroute(route: GatewayRoute): void {
    const old = this.agent;
    this.agent = undefined;
    this.route = route;
    if (!old) return;
    this.draining.add(old);
    old.close(() => this.draining.delete(old));
  }

  /** The address that answered last. */
  get address(): string {
    return this.addresses[0] ?? '';
  }

  async send(path: string, call: Call = {}): Promise<Reply> {
    const reply = await this.reach(path, call);
    this.uplinkDigest = reply.headers[UPLINK_HEADER]?.toString() ?? this.uplinkDigest;
    if (reply.statusCode < 400) return reply;
    const error = errorReply.safeParse(await reply.body.json().catch(() => undefined)).data?.error;
    const code = isErrorCode(error?.code) ? error.code : 'Unavailable';
    throw new BeachheadError(code, error?.message ?? `The gateway answered ${reply.statusCode}.`);
  }

  async post<Schema extends z.ZodType>(
    path: string,
    body: object,
    schema: Schema,
    signal?: AbortSignal,
  ): Promise<z.output<Schema>> {
    const headers = { 'content-type': 'application/json' };
    const reply = await this.send(path, { method: 'POST', headers, body: JSON.stringify(body), signal });
    return parseDocument(schema, await reply.body.json(), "the gateway's reply");
  }

  async close(): Promise<void> {
    await Promise.all([this.agent ?? [], ...this.draining].flat().map((agent) => agent.destroy()));
  }

  private async reach(path: string, call: Call): Promise<Reply> {
    const failures: string[] = [];
    for (const address of this.addresses) {
      try {
        const body = typeof call.body === 'function' ? call.body() : call.body;
        const dispatcher = (this.agent ??= agentFor(this.route));
        const reply = await request(`https://${address}${path}`, { ...call, body, dispatcher });
        // The list may have been replaced during the call.
        if (this.addresses.includes(address)) this.addresses = [...new Set([address, ...this.addresses])];
        return reply;
      } catch (error) {
        call.signal?.throwIfAborted();
        failures.push(`${address} (${messageOf(error)})`);
      }
    }
    throw new BeachheadError('Unavailable', `Cannot reach the gateway at ${failures.join(' or ')}.`, {
      part: 'gateway',
    });
  }
}

export function agentFor({ root, certificate, key, httpProxy }: GatewayRoute): Dispatcher {
  const connect = {
    // Node would parse the three anew for each connection.
    secureContext: createSecureContext({ ca: root, cert: certificate, key }),
    rejectUnauthorized: root !== undefined,
    timeout: 15 * SECOND,
  };
  return httpClient({ connect, headersTimeout: 30 * SECOND, bodyTimeout: 60 * SECOND }, httpProxy);
}

export async function withGateway<Value>(
  addresses: string[],
  route: GatewayRoute,
  use: (gateway: GatewayClient) => Promise<Value>,
): Promise<Value> {
  const gateway = new GatewayClient(addresses, route);
  return use(gateway).finally(() => gateway.close());
}
