/** Uyuni's XML-RPC API, as far as registering a proxy needs it. */
import { BeachheadError, messageOf } from '../../model/errors';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import type { Registration, UyuniServer } from '../../model/proxies/uyuni';
import { endpointOf } from '../../model/values/addresses';
import { readUyuniTarball } from '../formats/proxy-tarball';
import type { RpcValue } from '../formats/xml-rpc';
import { readCertificates } from '../pki/certificates';
import { RpcServer } from './rpc-endpoint';

export class Uyuni {
  constructor(
    private readonly server: UyuniServer,
    private readonly password: string,
  ) {}

  checkLogin(): Promise<void> {
    return this.inSession(() => Promise.resolve());
  }

  /** Registers a proxy. Registering again keeps its system id. Uyuni reads a proxy's other names only from `tls`. */
  async register(
    fqdn: string,
    { server, sshPort, maxCacheMb, email = '' }: ProxySpec,
    tls: { certificate: string; key: string; root: string } | undefined,
  ): Promise<Registration> {
    const [leaf = '', ...intermediates] = tls
      ? readCertificates('certificate', tls.certificate).map(String)
      : [];
    const parameters = [fqdn, sshPort, endpointOf(new URL(server)).host, maxCacheMb, email];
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
    const { url, user, ca } = this.server;
    const api = new RpcServer({ name: 'Uyuni', refusal: 'ParentRefused' }, `${url}/rpc/api`, ca);
    const session = await api.call('auth.login', user, this.password);
    return use((method, ...parameters) => api.call(method, session, ...parameters)).finally(() =>
      api.call('auth.logout', session).catch(() => undefined),
    );
  }
}
