import { createHmac, X509Certificate } from 'node:crypto';
import { factsOf } from '../../adapters/pki/certificates';
import type { Fleet } from '../../adapters/store/fleet';
import { sourceOf, type Freshness, type ByName } from '../../adapters/store/listing';
import type { Identity } from '../../model/certificates/identity';
import { hasCode } from '../../model/errors';
import {
  uplinkProblemOf,
  viewOfAddresses,
  type AddressesView,
  type UplinkFields,
} from '../../model/fleet/addresses';
import { uplinkReport, type UplinkReport, type WantedUplink } from '../../model/sites/uplinks';
import { checkHttpProxyLogin } from '../../model/values/addresses';
import { idOf, type NodeName } from '../../model/values/names';

type Site = Pick<Identity, 'kind' | 'name'>;

/** Tells sites how to reach the gateway, and keeps what they report of that. */
export class Uplinks {
  constructor(
    private readonly fleet: Fleet,
    readonly advertised: string[],
  ) {}

  async wantedBy({ kind, name }: Site): Promise<WantedUplink> {
    const httpProxy = kind === 'node' ? await httpProxySetFor(this.fleet, name) : undefined;
    const wanted = { addresses: this.advertised, httpProxy };
    // Keyed, because a plain digest would let its reader test guesses at the password.
    const hmac = createHmac('sha256', this.fleet.master.keyFor('uplink')).update(JSON.stringify(wanted));
    return { ...wanted, digest: hmac.digest('hex').slice(0, 16) };
  }

  async record({ kind, name }: Site, report: UplinkReport): Promise<void> {
    await this.fleet.uplinkReports[kind].put(name, { format: 1, ...report });
  }

  /** Null takes the node's HTTP proxy away, and undefined leaves it. */
  async setHttpProxy(
    name: NodeName,
    given: { httpProxy?: string | null; httpProxySecret?: string },
  ): Promise<void> {
    const { secrets } = this.fleet;
    const { join } = await this.fleet.requireNode(name);
    const stash = secrets.stashFor({ kind: 'node', name });
    const { httpProxy, httpProxySecret } = { ...given, ...stash.holdPasswordOf(given) };
    checkHttpProxyLogin({ httpProxy: httpProxy ?? undefined, httpProxySecret });
    if (httpProxy === undefined) return;
    if (httpProxySecret !== undefined) await stash.reveal('httpProxySecret', httpProxySecret);
    await stash.save();

    const before = await this.fleet.nodeHttpProxies.getIfSound(name);
    if (before?.httpProxy === httpProxy && before.httpProxySecret === httpProxySecret) return;
    // The last failure was that of another setting.
    const report = await this.fleet.uplinkReports.node.get(name);
    if (report) await this.fleet.uplinkReports.node.put(name, { ...report, httpProxyProblem: undefined });
    await this.fleet.nodeHttpProxies.put(name, { format: 1, httpProxy, httpProxySecret });
    await this.dropPassword(name, before?.httpProxySecret, [httpProxySecret, join.request.httpProxySecret]);
  }

  /** A new join says for itself how the node connects. */
  async resetHttpProxy(name: NodeName, joinSecret: string | undefined): Promise<void> {
    const before = await this.fleet.nodeHttpProxies.getIfSound(name);
    await this.fleet.nodeHttpProxies.delete(name);
    await this.dropPassword(name, before?.httpProxySecret, [joinSecret]);
  }

  async ofNode(name: string): Promise<UplinkFields> {
    const [setting, uplink] = await Promise.all([
      this.fleet.nodeHttpProxies.getIfSound(name),
      this.fleet.uplinkReports.node.get(name),
    ]);
    return { httpProxy: setting?.httpProxy, uplink };
  }

  /** By name, why each site of a kind, or `only` one, works only by a fallback. Undefined for a site that does not. */
  async problems(kind: Site['kind'], only?: string): Promise<Map<string, string | undefined>> {
    const reports =
      only === undefined
        ? await this.reportsOf(kind, 'recent')
        : new Map([[only, await this.fleet.uplinkReports[kind].get(only)]]);
    return new Map(
      [...reports].map(([name, report]) => [name, report && uplinkProblemOf(report, this.advertised)]),
    );
  }

  async addresses(): Promise<AddressesView> {
    const { nodes, proxies, serverCertificates } = this.fleet;
    const sites: AddressesView['sites'] = [];
    for (const [kind, records] of [
      ['node', nodes],
      ['proxy', proxies],
    ] as const) {
      const reports = await this.reportsOf(kind, 'exact');
      // A host that has not joined, or a proxy that has never run, has no connection to lose.
      const connected = new Set(await (kind === 'node' ? this.fleet.contacts : this.fleet.statuses).names());
      for (const name of (await records.names()).filter((each) => connected.has(each)).sort())
        sites.push({ site: idOf({ kind, name }), uplink: reports.get(name) });
    }
    const pem = (await serverCertificates.get('gateway'))?.certificate;
    return viewOfAddresses(this.advertised, pem ? factsOf(new X509Certificate(pem)).names : [], sites);
  }

  private reportsOf(kind: Site['kind'], freshness: Freshness): Promise<ByName<UplinkReport>> {
    const { listings, uplinkReports } = this.fleet;
    const source = sourceOf(uplinkReports[kind], (record) => uplinkReport.parse(record));
    return listings.of('reports', source).read(freshness);
  }

  private async dropPassword(
    name: NodeName,
    secret: string | undefined,
    inUse: (string | undefined)[],
  ): Promise<void> {
    if (secret !== undefined && !inUse.includes(secret))
      await this.fleet.secrets.dropStashOf({ kind: 'node', name }, [secret]);
  }
}

/** The URL that `node set` gave a node, with its password. Null means none, and undefined that nothing was set. */
export async function httpProxySetFor(fleet: Fleet, name: string): Promise<string | null | undefined> {
  const setting = await fleet.nodeHttpProxies.getIfSound(name);
  try {
    return setting && ((await fleet.secrets.httpProxyOf(setting)) ?? null);
  } catch (error) {
    // A lost or damaged secret must not keep the node from checking in.
    if (hasCode(error, 'Corrupt', 'InvalidInput')) return undefined;
    throw error;
  }
}
