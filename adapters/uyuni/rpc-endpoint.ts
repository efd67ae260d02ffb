import { rootCertificates } from 'node:tls';
import { request } from 'undici';
import { BeachheadError, messageOf, type ErrorCode } from '../../model/errors';
import { describeLinkFailure, isTlsFailure } from '../../model/sites/link-failures';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { decodeResponse, encodeCall, RpcFault, type RpcValue } from '../formats/xml-rpc';
import { discard, httpClient, type Reply } from '../system/http-client';

/** A client of one XML-RPC endpoint, which turns its failures into errors that name the product. */
export class RpcServer {
  /** `refusal` is the error code for failures that a retry cannot fix. */
  constructor(
    private readonly product: { name: string; refusal: ErrorCode },
    private readonly endpoint: string,
    private readonly ca: string | undefined,
  ) {}

  async call(method: string, ...parameters: RpcValue[]): Promise<RpcValue> {
    const connect = {
      ca: this.ca === undefined ? undefined : [this.ca, ...rootCertificates],
      timeout: 15 * SECOND,
    };
    const dispatcher = httpClient({ connect, headersTimeout: 2 * MINUTE, bodyTimeout: MINUTE }, undefined);
    const options = {
      method: 'POST',
      headers: { 'content-type': 'text/xml' },
      body: encodeCall(method, parameters),
    };
    const { name, refusal } = this.product;
    try {
      const reply = await request(this.endpoint, { ...options, dispatcher }).catch((error: unknown) => {
        const code = isTlsFailure(error) ? refusal : 'Unavailable';
        throw new BeachheadError(
          code,
          describeLinkFailure(`${name} at ${new URL(this.endpoint).origin}`, error),
        );
      });
      return await this.read(method, reply);
    } finally {
      await dispatcher.destroy();
    }
  }

  private async read(method: string, reply: Reply): Promise<RpcValue> {
    const { name, refusal } = this.product;
    try {
      if (reply.statusCode !== 200) throw new Error(`It answers ${reply.statusCode}.`);
      return await decodeResponse(reply.body);
    } catch (error) {
      discard(reply);
      if (error instanceof RpcFault)
        throw new BeachheadError(refusal, `${name} refuses ${method}: ${error.message}`);
      const transient = reply.statusCode >= 500 || reply.body.errored?.name === 'SocketError';
      throw new BeachheadError(
        transient ? 'Unavailable' : refusal,
        `${this.endpoint} does not answer as ${name}'s API does. ${messageOf(error)}`,
      );
    }
  }
}
