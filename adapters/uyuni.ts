/** Uyuni's XML-RPC API, as far as registering a proxy needs it. */
import { rootCertificates } from 'node:tls';
import { request, type Dispatcher } from 'undici';
import { endpointOf } from '../model/addresses';
import { BeachheadError, messageOf } from '../model/errors';
import { describeLinkFailure } from '../model/link-failures';
import type { ProxySpec } from '../model/proxy';
import { MINUTE, SECOND } from '../model/quantities';
import type { Registration, UyuniServer } from '../model/uyuni';
import { discard, httpClient } from './http-client';
import { readCertificates } from './pki/certificates';
import { readUyuniTarball } from './proxy-tarball';
import { decodeResponse, encodeCall, RpcFault, type RpcValue } from './xml-rpc';

/** Uyuni asks for it, though nothing of ours listens there. */
const SSH_PORT = 8022;

export class Uyuni {
  constructor(
    private readonly server: UyuniServer,
    private readonly password: string,
  ) {}

  checkLogin(): Promise<void> {
    return this.inSession(() => Promise.resolve());
  }

  /** Calling it again keeps the system id. Uyuni learns a proxy's further names only from its certificate. */
  async register(
    fqdn: string,
    { server, maxCacheMb, email = '' }: ProxySpec,
    tls: { certificate: string; key: string; root: string } | undefined,
  ): Promise<Registration> {
    const [leaf = '', ...intermediates] = tls
      ? readCertificates('certificate', tls.certificate).map(String)
      : [];
    const parameters = [fqdn, SSH_PORT, endpointOf(new URL(server)).host, maxCacheMb, email];
    const tarball = await this.inSession((call) =>
      call('proxy.containerConfig', ...parameters, ...(tls ? [tls.root, intermediates, leaf, tls.key] : [])),
    );
    try {
      return (await readUyuniTarball(Buffer.isBuffer(tarball) ? tarball : Buffer.alloc(0))).registration;
    } catch (error) {
      throw new BeachheadError(
        'ParentRefused',
        `Cannot use what Uyuni sent for ${fqdn}. ${messageOf(error)}`,
      );
    }
  }

  private async inSession<Value>(
    use: (call: (method: string, ...parameters: RpcValue[]) => Promise<RpcValue>) => Promise<Value>,
  ): Promise<Value> {
    const { user, ca } = this.server;
    const connect = { ca: ca === undefined ? undefined : [ca, ...rootCertificates], timeout: 15 * SECOND };
    const client = httpClient({ connect, headersTimeout: 2 * MINUTE, bodyTimeout: MINUTE }, undefined);
    try {
      const session = await this.call(client, 'auth.login', [user, this.password]);
      return await use((method, ...parameters) =>
        this.call(client, method, [session, ...parameters]),
      ).finally(() => this.call(client, 'auth.logout', [session]).catch(() => undefined));
    } finally {
      await client.destroy();
    }
  }

  private async call(dispatcher: Dispatcher, method: string, parameters: RpcValue[]): Promise<RpcValue> {
    const { url } = this.server;
    const options = {
      method: 'POST',
      headers: { 'content-type': 'text/xml' },
      body: encodeCall(method, parameters),
    };
    const reply = await request(`${url}/rpc/api`, { ...options, dispatcher }).catch((error: unknown) => {
      // Waiting mends no certificate.
      const code = /certificate/i.test(messageOf(error)) ? 'ParentRefused' : 'Unavailable';
      throw new BeachheadError(code, describeLinkFailure(`Uyuni at ${url}`, error));
    });
    try {
      if (reply.statusCode !== 200) throw new Error(`It answers ${reply.statusCode}.`);
      return await decodeResponse(reply.body);
    } catch (error) {
      discard(reply);
      if (error instanceof RpcFault)
        throw new BeachheadError('ParentRefused', `Uyuni refuses ${method}: ${error.message}`);
      const code =
        reply.statusCode >= 500 || reply.body.errored?.name === 'SocketError'
          ? 'Unavailable'
          : 'ParentRefused';
      throw new BeachheadError(
        code,
        `${url}/rpc/api does not answer as Uyuni's API does. ${messageOf(error)}`,
      );
    }
  }
}
