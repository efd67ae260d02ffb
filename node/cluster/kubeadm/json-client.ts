import { Agent, request } from 'undici';
import type { Reply } from '../../../adapters/system/http-client';
import { attempt, BeachheadError, messageOf } from '../../../model/errors';
import { SECOND } from '../../../model/values/quantities';

export interface ClientTls {
  ca: string;
  cert: string;
  key: string;
  servername?: string;
}

interface Call {
  method?: string;
  body?: object;
  type?: string;
  within?: number;
}

/** The timeout for status calls, which must end within seconds even if a component hangs for lack of quorum. */
export const STATUS_TIMEOUT = 2 * SECOND;

/**
 * JSON over mutual TLS. We make too few calls to etcd and Kubernetes to justify their client libraries in the image.
 */
export class JsonClient {
  private readonly dispatcher: Agent;

  constructor(
    private readonly name: string,
    tls: ClientTls,
  ) {
    this.dispatcher = new Agent({ connect: tls });
  }

  /**
   * Returns undefined for 404. Any other failure of a control plane may be temporary, and is thrown as `Unavailable`.
   */
  async call<Value>(url: string, call: Call = {}): Promise<Value | undefined> {
    const text = await this.open(url, call, async ({ statusCode, body }) => {
      const answer = await body.text();
      return statusCode === 404 ? undefined : answer;
    });
    return text === undefined ? undefined : (attempt(() => JSON.parse(text) as Value) ?? (text as Value));
  }

  async open<Value>(
    url: string,
    { method = 'GET', body, type = 'application/json', within = 15 * SECOND }: Call,
    read: (reply: Reply) => Promise<Value>,
  ): Promise<Value> {
    try {
      const options = { method, headers: { 'content-type': type }, body: body && JSON.stringify(body) };
      const reply = await request(url, {
        ...options,
        dispatcher: this.dispatcher,
        signal: AbortSignal.timeout(within),
      });
      if (reply.statusCode < 300 || reply.statusCode === 404) return await read(reply);
      const text = await reply.body.text();
      throw new Error(
        attempt(() => (JSON.parse(text) as { message?: string }).message) ??
          `it answered ${reply.statusCode}`,
      );
    } catch (error) {
      throw new BeachheadError('Unavailable', `${this.name}: ${messageOf(error).slice(0, 500)}`);
    }
  }
}
