import { BeachheadError, noSuchNode, noSuchProxy } from '../model/errors';
import type { ProxyRequest, ProxySpec } from '../model/proxy';
import { completeSpec, type ParentDefaults } from '../model/proxy-plan';
import { normaliseBundle } from './pki/certificates';
import type { Fleet } from './store/fleet';

/** Checks a request against the fleet. The API does so to refuse early, and the workflow under its lock. */
export class ProxyPlanner {
  constructor(
    private readonly fleet: Fleet,
    private readonly defaults: ParentDefaults,
  ) {}

  specOfNew(request: ProxyRequest): Promise<ProxySpec> {
    return this.complete(request, this.defaults);
  }

  async change(request: ProxyRequest): Promise<{ before: ProxySpec; after: ProxySpec }> {
    const before = (await this.fleet.proxies.get(request.fqdn))?.current?.spec;
    if (!before) throw noSuchProxy(request.fqdn);
    return { before, after: await this.complete(request, before) };
  }

  async checkNode({ node }: ProxySpec): Promise<void> {
    if (node === undefined || (await this.fleet.nodes.get(node))) return;
    throw new BeachheadError('InvalidInput', `node: ${noSuchNode(node).message}`);
  }

  private async complete(request: ProxyRequest, base: ProxySpec | ParentDefaults): Promise<ProxySpec> {
    const serverCa = request.serverCa && normaliseBundle('serverCa', request.serverCa);
    const spec = completeSpec({ ...request, serverCa }, base);
    await this.checkNode(spec);
    return spec;
  }
}
