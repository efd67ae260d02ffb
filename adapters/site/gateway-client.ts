import { request, type Dispatcher } from 'undici';
import type { z } from 'zod';
import { BeachheadError, isErrorCode, messageOf } from '../../model/errors';
import { errorReply } from '../../model/gateway';
import { parseDocument } from '../../model/parse';
import { SECOND } from '../../model/quantities';
import { httpClient, type Reply } from '../http-client';

/** With no root, the gateway is not verified. That serves only to fetch the root that a token pins. */
export interface GatewayRoute {
  root?: string;
  certificate?: string;
  key?: string;
  httpProxy?: string;
}

interface Call {
  method?: 'GET' | 'POST' | 'PUT';
  headers?: Record<string, string>;
  body?: string | Buffer;
  signal?: AbortSignal;
}

/** HTTP calls to the gateway. It stays with an address while that one answers, then tries the others. */
export class GatewayClient {
  private readonly agent: Dispatcher;
  private readonly addresses: string[];

  constructor(
    addresses: string[],
    readonly route: GatewayRoute,
  ) {
    const { root, certificate, key, httpProxy } = route;
    const connect = {
      ca: root,
      cert: certificate,
      key,
      rejectUnauthorized: root !== undefined,
      timeout: 15 * SECOND,
    };
    this.addresses = [...addresses];
    this.agent = httpClient({ connect, headersTimeout: 30 * SECOND, bodyTimeout: 60 * SECOND }, httpProxy);
  }

  /** The address that answered last. */
  get address(): string {
    return this.addresses[0] ?? '';
  }

  async send(path: string, call: Call = {}): Promise<Reply> {
    const reply = await this.reach(path, call);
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

  close(): Promise<void> {
    return this.agent.destroy();
  }

  private async reach(path: string, call: Call): Promise<Reply> {
    const failures: string[] = [];
    for (const address of [...this.addresses]) {
      try {
        const reply = await request(`https://${address}${path}`, { ...call, dispatcher: this.agent });
        this.addresses.unshift(...this.addresses.splice(this.addresses.indexOf(address), 1));
        return reply;
      } catch (error) {
        call.signal?.throwIfAborted();
        failures.push(`${address} (${messageOf(error)})`);
      }
    }
    throw new BeachheadError('Unavailable', `Cannot reach the gateway at ${failures.join(' or ')}.`);
  }
}

export async function withGateway<Value>(
  addresses: string[],
  route: GatewayRoute,
  use: (gateway: GatewayClient) => Promise<Value>,
): Promise<Value> {
  const gateway = new GatewayClient(addresses, route);
  return use(gateway).finally(() => gateway.close());
}
