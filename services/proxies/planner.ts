import { normaliseBundle, readCertificates } from '../../adapters/pki/certificates';
import { checkAccepted, checkServes, completeChain, pairUp, type Pair } from '../../adapters/pki/chains';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import type { SecretSource } from '../../adapters/store/credentials';
import type { Fleet } from '../../adapters/store/fleet';
import { invalid, noSuchNode, noSuchProxy } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import { completeSpec, renewalsFor, tftpUnderUyuni, type ParentDefaults } from '../../model/proxies/plan';
import type { ProxyRecord, ProxyRequest } from '../../model/proxies/record';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import { uyuniCaNeeded, type UyuniServer } from '../../model/proxies/uyuni';
import { endpointOf } from '../../model/values/addresses';
import { checkCertifiable } from '../certificates/serving';
import { registryLoginsOf } from './secrets';

type Request = ProxyRequest & { registrationSecret?: string };

/**
 * Checks a request against the fleet. The API does so to refuse early, and the workflow does so again under its lock.
 * The API also passes `secrets`, which include those that it will store only if the request is valid.
 */
export class ProxyPlanner {
  constructor(
    private readonly fleet: Fleet,
    readonly defaults: ParentDefaults,
  ) {}

  async specOfNew(request: Request, secrets: SecretSource = this.fleet.secrets): Promise<ProxySpec> {
    const uyuni = await this.fleet.uyuni();
    const under = request.uyuni ?? (await this.leadsTo(uyuni, request.server ?? uyuni?.url));
    const isParent = uyuni && (under || (request.server ?? uyuni.url) === uyuni.url);
    const base = isParent ? { server: uyuni.url, serverCa: uyuni.ca } : this.defaults;
    const tftp =
      under && tftpUnderUyuni(request, (await this.fleet.proxies.get(request.fqdn))?.current?.spec);
    const spec = await this.complete({ ...request, uyuni: under }, { ...base, ...tftp }, secrets);
    await this.checkIssuer(request, spec);
    return spec;
  }

  async change(
    request: ProxyRequest,
    secrets: SecretSource = this.fleet.secrets,
  ): Promise<{ before: ProxySpec; after: ProxySpec }> {
    const before = (await this.fleet.proxies.get(request.fqdn))?.current?.spec;
    if (!before) throw noSuchProxy(request.fqdn);
    // A proxy that is under Uyuni stays so, since its new parent may be a stock proxy that we do not know.
    const moves = !before.uyuni && request.server !== undefined && request.server !== before.server;
    const uyuni = moves ? await this.fleet.uyuni() : undefined;
    const joins = await this.leadsTo(uyuni, request.server);
    const base = joins ? { ...before, uyuni: true, serverCa: uyuni?.ca ?? before.serverCa } : before;
    const after = await this.complete(request, base, secrets);
    if (renewalsFor(before, after).certificate || before.ourCa !== after.ourCa)
      await this.checkIssuer(request, after);
    return { before, after };
  }

  async checkNode({ node }: ProxySpec): Promise<void> {
    if (node === undefined) return;
    const record = await this.fleet.nodes.get(node);
    if (!record) throw invalid(`node: ${noSuchNode(node).message}`);
    if (record.removing) throw invalid(`node: ${node} is being removed. Choose another.`);
  }

  /** The record of the parent, if that is one of our own proxies. */
  parentRecord(server: string): Promise<ProxyRecord | undefined> {
    return this.fleet.proxies.get(endpointOf(new URL(server)).host);
  }

  /** The URLs above a proxy: its parent, and so on for as long as the parent is one of ours. */
  async parentsOf(spec: ProxySpec): Promise<string[]> {
    const parents = new Set<string>();
    for (let server: string | undefined = spec.server; server !== undefined && !parents.has(server);) {
      parents.add(server);
      server = (await this.parentRecord(server).catch(ignoreDamage))?.current?.spec.server;
    }
    return [...parents];
  }

  /** The chain of a user-supplied certificate, as PEM text. The user may leave out a root that the server knows. */
  async chainOf(pair: Pair, serverCa: string | undefined): Promise<string> {
    const { serving } = await this.fleet.authorities.read();
    const uyuni = await this.fleet.uyuni();
    const known = [serving.certificate, uyuni?.ca, serverCa].flatMap((pem) =>
      pem ? readCertificates('CA', pem) : [],
    );
    return completeChain(pair, known, Date.now()).join('');
  }

  private async leadsTo(uyuni: UyuniServer | undefined, server: string | undefined): Promise<boolean> {
    if (!uyuni || server === undefined) return false;
    if (new URL(server).hostname === new URL(uyuni.url).hostname) return true;
    return (await this.parentRecord(server))?.current?.spec.uyuni === true;
  }

  private async complete(
    request: Request,
    base: Partial<ProxySpec>,
    secrets: SecretSource,
  ): Promise<ProxySpec> {
    const serverCa = request.serverCa && normaliseBundle('serverCa', request.serverCa);
    const spec = completeSpec({ ...request, serverCa }, base);
    await this.checkNode(spec);
    for (const field of ['httpProxySecret', 'registrationSecret'] as const)
      if (spec[field] !== undefined) await secrets.reveal(field, spec[field]);
    await registryLoginsOf(spec, secrets);

    const names = [request.fqdn, ...spec.cnames];
    // Check the chain only if this request supplies it, so that an expired certificate does not block other changes.
    if (spec.keySecret !== undefined && (request.certificate ?? request.keySecret) !== undefined) {
      const key = readUserSupplied('keySecret', await secrets.reveal('keySecret', spec.keySecret));
      const pair = pairUp([readUserSupplied('certificate', spec.certificate), key]);
      spec.certificate = await this.chainOf(pair, spec.serverCa);
      const chain = readCertificates('certificate', spec.certificate);
      checkServes(chain, names);
      await checkAccepted({ ...pair, chain });
    } else if (spec.certificate !== undefined)
      checkServes(readCertificates('certificate', spec.certificate), names);
    if (spec.uyuni) await this.checkUnderUyuni(request, spec);
    return spec;
  }

  private async checkIssuer({ fqdn }: Request, spec: ProxySpec): Promise<void> {
    if (spec.tls === 'generated')
      await checkCertifiable((await this.fleet.authorities.read()).issuerFor(spec), fqdn, spec);
  }

  private async checkUnderUyuni({ fqdn }: Request, spec: ProxySpec): Promise<void> {
    const uyuni = await this.fleet.uyuni();
    if (!uyuni && spec.registrationSecret === undefined)
      throw invalid('uyuni: no Uyuni server is connected. Run "beachhead uyuni connect" first.');
    const trust = await this.fleet.authorities.read();
    if (spec.tls !== 'generated' || spec.ourCa || trust.signsAs(uyuni?.ca ?? spec.serverCa)) return;
    throw uyuniCaNeeded(fqdn, trust.imported !== undefined);
  }
}
