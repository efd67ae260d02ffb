import { X509Certificate } from 'node:crypto';
import { isRecent } from '../../adapters/store/clusters';
import type { Fleet } from '../../adapters/store/fleet';
import { Listing } from '../../adapters/store/listing';
import { linkTo } from '../../adapters/temporal/operations';
import { pathOf, type Role } from '../../model/certificates/requests';
import { soonestCertificate } from '../../model/clusters/maintenance';
import { viewOfCluster } from '../../model/clusters/views';
import type { UnknownSite } from '../../model/fleet/restore';
import {
  systemOfCluster,
  systemOfNode,
  systemOfProxy,
  unreadableSystem,
  withUnknown,
  type ClusterFacts,
  type NodeFacts,
  type ProxyFacts,
  type System,
  type Validity,
} from '../../model/fleet/systems';
import { stateOfNode, type NodeContact } from '../../model/nodes/contact';
import { type NodeRecord, type NodeSettings } from '../../model/nodes/record';
import { viewOfProxy, type ProxyRecord } from '../../model/proxies/record';
import { viewOfStatus } from '../../model/proxies/status';
import type { NodeView, ProxyView } from '../../model/views';
import { listUnknown } from './unknown-sites';

const whole = <Value>(record: Value): Value => record;

/** Lists the whole fleet from the store, without calling any site. Unchanged records are cached, and not read again. */
export class Overview {
  private readonly listings;

  constructor(private readonly fleet: Fleet) {
    this.listings = {
      nodes: new Listing(fleet.nodes, whole),
      settings: new Listing(fleet.nodeSettings, whole),
      contacts: new Listing(fleet.contacts, whole),
      identities: new Listing(fleet.identities.node, ({ incarnation, pem }) => ({
        incarnation,
        validity: validityOf(pem),
      })),
      proxies: new Listing(fleet.proxies, (record) => ({
        view: viewOfProxy(record),
        incarnation: record.current?.incarnation,
        certificate: record.current?.certificate && validityOf(record.current.certificate.pem),
      })),
      presented: new Listing(fleet.presented, ({ pem }) => validityOf(pem)),
      statuses: new Listing(fleet.statuses, viewOfStatus),
      clusters: new Listing(fleet.clusters.records, whole),
      reports: new Listing(fleet.clusters.reports, whole),
    };
  }

  async systems(): Promise<System[]> {
    const [unknown, clusters, nodes, proxies] = await Promise.all([
      this.unknown(),
      this.readClusters(),
      this.readNodes(),
      this.readProxies(),
    ]);
    const now = Date.now();
    const listed = <Facts>(
      kind: System['kind'],
      all: Map<string, Facts | undefined>,
      describe: (facts: Facts) => System,
    ): System[] => [...all].map(([name, facts]) => (facts ? describe(facts) : unreadableSystem(kind, name)));
    const systems = [
      ...listed('cluster', clusters, (facts) => systemOfCluster(facts, now)),
      ...listed('node', nodes, (facts) => systemOfNode(facts, now)),
      ...listed('proxy', proxies, (facts) => systemOfProxy(facts, this.fleet.policy, now)),
    ];
    return withUnknown(systems, unknown);
  }

  unknown(): Promise<UnknownSite[]> {
    return listUnknown(this.fleet);
  }

  async nodes(): Promise<NodeFacts[]> {
    return readable(await this.readNodes());
  }

  async proxies(): Promise<ProxyFacts[]> {
    return readable(await this.readProxies());
  }

  async clusters(): Promise<ClusterFacts[]> {
    return readable(await this.readClusters());
  }

  async node(record: NodeRecord): Promise<NodeView> {
    const { contacts, nodeSettings } = this.fleet;
    return this.viewOfNode(
      record,
      ...(await Promise.all([contacts.get(record.name), nodeSettings.get(record.name)])),
    );
  }

  async proxy(record: ProxyRecord): Promise<ProxyView> {
    const view = viewOfProxy(record);
    return asReported(view, view.node === undefined ? undefined : await this.fleet.contacts.get(view.node));
  }

  private async readNodes(): Promise<Map<string, NodeFacts | undefined>> {
    const { nodes, contacts, settings, identities } = this.listings;
    const [records, heard, set, issued, failed] = await Promise.all([
      nodes.read(),
      contacts.read(),
      settings.read(),
      identities.read(),
      this.failures(),
    ]);
    return described(records, async (record, name) => ({
      view: await this.viewOfNode(record, heard.get(name), set.get(name)),
      clockOffset: heard.get(name)?.clockOffset,
      engineHangs: heard.get(name)?.engineHangs,
      missing: heard.get(name)?.missing,
      certificate:
        issued.get(name)?.incarnation === record.identity?.incarnation
          ? issued.get(name)?.validity
          : undefined,
      renewalFailed: failed('node', name),
    }));
  }

  private async readProxies(): Promise<Map<string, ProxyFacts | undefined>> {
    const { proxies, statuses, presented, contacts } = this.listings;
    const [heard, records, reported, shown, failed] = await Promise.all([
      contacts.read(),
      proxies.read(),
      statuses.read(),
      presented.read(),
      this.failures(),
    ]);
    return described(records, async ({ view, incarnation, certificate }, name) => ({
      view: asReported(view, heard.get(view.node ?? '')),
      status: reported.get(name),
      renewalFailed: failed('proxy', name),
      certificate: view.tls === 'none' ? undefined : (shown.get(name) ?? certificate),
      revoked:
        incarnation !== undefined && (await this.fleet.revocations.has({ kind: 'proxy', name, incarnation })),
    }));
  }

  private async readClusters(): Promise<Map<string, ClusterFacts | undefined>> {
    const [records, reports, failed] = await Promise.all([
      this.listings.clusters.read(),
      this.listings.reports.read(),
      this.failures(),
    ]);
    return described(records, (record, name) => {
      const heard = record.members.flatMap((member) => {
        const last = reports.get(member.name);
        return last?.enrolledAt === member.enrolledAt ? [{ ...last, member }] : [];
      });
      const recent = heard
        .filter((last) => isRecent(last, last.member))
        .map(({ member, report }) => [member.name, report] as const);
      return {
        view: viewOfCluster(record, new Map(recent)),
        lastContact:
          heard.length > 0 ? new Date(Math.max(...heard.map(({ at }) => at))).toISOString() : undefined,
        certificate: soonestCertificate(
          heard.filter(({ member }) => member.state !== 'stale').map(({ report }) => report),
        ),
        renewalFailed: failed('cluster', name),
      };
    });
  }

  private async failures(): Promise<(role: Role, name: string) => boolean> {
    const paths = new Set(await this.fleet.renewalFailures.names());
    return (role, name) => paths.has(pathOf({ role, name }));
  }

  private async viewOfNode(
    record: NodeRecord,
    heard: NodeContact | undefined,
    settings: NodeSettings | undefined,
  ): Promise<NodeView> {
    const { name, identity, joinedAt, join } = record;
    const contact = heard?.incarnation === identity?.incarnation ? heard : undefined;
    const revoked =
      identity &&
      (await this.fleet.revocations.has({ kind: 'node', name, incarnation: identity.incarnation }));
    return {
      name,
      state: revoked ? 'revoked' : stateOfNode(record, contact, Date.now()),
      joinedAt,
      lastContact: contact?.at,
      address: contact?.address,
      version: contact?.version,
      image: contact?.image,
      labels: settings?.labels ?? {},
      bandwidth: settings?.bandwidth,
      window: settings?.window,
      failure: join.failure,
      operation: linkTo(join.operation),
    };
  }
}

/** Shows a proxy as pending if its node has reported it missing, whatever the record says. */
function asReported(view: ProxyView, contact: NodeContact | undefined): ProxyView {
  return contact?.missing?.some((fqdn) => fqdn === view.fqdn) ? { ...view, state: 'pending' } : view;
}

async function described<Summary, Facts>(
  summaries: ReadonlyMap<string, Summary | undefined>,
  describe: (summary: Summary, name: string) => Facts | Promise<Facts>,
): Promise<Map<string, Facts | undefined>> {
  const all = new Map<string, Facts | undefined>();
  for (const [name, summary] of summaries) all.set(name, summary && (await describe(summary, name)));
  return all;
}

function readable<Facts>(all: Map<string, Facts | undefined>): Facts[] {
  return [...all.values()].filter((facts) => facts !== undefined);
}

function validityOf(pem: string): Validity {
  const { validFrom, validTo } = new X509Certificate(pem);
  return { notBefore: Date.parse(validFrom), notAfter: Date.parse(validTo) };
}
