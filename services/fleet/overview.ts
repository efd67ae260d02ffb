import type { ByName } from '../../adapters/store/listing';
import type { ClusterRecord } from '../../model/clusters/record';
import type { ClusterView } from '../../model/clusters/views';
import { BeachheadError } from '../../model/errors';
import type { UnknownSite } from '../../model/fleet/restore';
import { Scope } from '../../model/fleet/scope';
import {
  systemOfCluster,
  systemOfNode,
  systemOfProxy,
  unreadableSystem,
  withUnknown,
  type System,
} from '../../model/fleet/systems';
import { healthOfCluster, type ClusterFacts } from '../../model/health/clusters';
import { healthOfNode, type NodeFacts } from '../../model/health/nodes';
import { healthOfProxy, type ProxyFacts } from '../../model/health/proxies';
import { healthOfServer, type ServerFacts } from '../../model/health/server';
import { statusOf, type FleetStatus, type StatusQuery } from '../../model/health/status';
import type { Judged } from '../../model/health/tracking';
import { SERVER, type Verdict } from '../../model/health/verdict';
import type { NodeRecord } from '../../model/nodes/record';
import type { ProxyRecord } from '../../model/proxies/record';
import { viewOfStatus, type StatusRecord } from '../../model/proxies/status';
import { selects, type Labels } from '../../model/values/labels';
import type { ListedProxy, NodeView } from '../../model/views';
import { FactFinder, type FactSources } from '../health/facts';
import { listUnknown } from './unknown-sites';

/** Facts whose view has the verdict on them. */
export type WithHealth<Facts extends { view: object }> = Facts & { view: Verdict };

interface Sites {
  unknown: UnknownSite[];
  clusters: ByName<ClusterFacts>;
  nodes: ByName<NodeFacts>;
  proxies: ByName<ProxyFacts>;
}

const FOLDERS = { cluster: 'clusters', node: 'nodes', proxy: 'proxies' };

/** Every list, page and metric gets its verdicts here, so they all agree. It calls no site. */
export class Overview {
  private readonly facts: FactFinder;

  constructor(private readonly sources: FactSources) {
    this.facts = new FactFinder(sources);
  }

  /** With a selector, a proxy has its node's labels too, and a cluster is chosen if any of its nodes is. */
  async systems(selector?: string, scope = Scope.FLEET): Promise<System[]> {
    return systemsOf(await this.sites(), selector).filter((each) => scope.has(each));
  }

  /** A proxy's last report. An idle one sends none for hours, so its last contact is when it was last heard. */
  report(name: string, stored: StatusRecord): ReturnType<typeof viewOfStatus> {
    return viewOfStatus(this.sources.presence.renewed({ kind: 'proxy', name }, stored));
  }

  /** `subjects` has the verdicts on the systems and on the server itself. The rest is what they were judged by. */
  async survey(): Promise<Sites & { server: ServerFacts; subjects: Judged[] }> {
    const [server, sites] = await Promise.all([this.facts.server(), this.sites()]);
    const subjects = [{ ...SERVER, ...healthOfServer(server, Date.now()) }, ...systemsOf(sites)];
    return { ...sites, server, subjects };
  }

  async status({ selector, kind }: StatusQuery = {}, scope = Scope.FLEET): Promise<FleetStatus> {
    const isWhole = (selector ?? scope.selector) === undefined;
    const status = statusOf(isWhole ? (await this.survey()).subjects : await this.systems(selector, scope));
    return { ...status, problems: status.problems.filter((each) => (kind ?? each.kind) === each.kind) };
  }

  unknown(): Promise<UnknownSite[]> {
    return listUnknown(this.sources.fleet);
  }

  async nodes(scope = Scope.FLEET): Promise<WithHealth<NodeFacts>[]> {
    return within(scope, 'node', await this.facts.nodes()).map((each) => judged(each, healthOfNode));
  }

  async proxies(scope = Scope.FLEET): Promise<WithHealth<ProxyFacts>[]> {
    return within(scope, 'proxy', await this.facts.proxies()).map((each) => judged(each, healthOfProxy));
  }

  async clusters(scope = Scope.FLEET): Promise<WithHealth<ClusterFacts>[]> {
    return within(scope, 'cluster', await this.facts.clusters()).map((each) => judged(each, healthOfCluster));
  }

  /** `answers` is given by a caller that has just asked the node itself, and so knows better than the store. */
  async node(record: NodeRecord, answers?: boolean): Promise<NodeView> {
    const facts = theOne(await this.facts.nodes(record));
    if (answers !== undefined && ['ready', 'offline'].includes(facts.view.state))
      facts.view.state = answers ? 'ready' : 'offline';
    return judged(facts, healthOfNode).view;
  }

  async proxy(record: ProxyRecord): Promise<ListedProxy> {
    return judged(theOne(await this.facts.proxies(record)), healthOfProxy).view;
  }

  /** The verdict on a cluster as its nodes have just described it. */
  async cluster<View extends ClusterView>(record: ClusterRecord, view: View): Promise<View & Verdict> {
    const facts = theOne(await this.facts.clusters(record));
    return { ...view, ...healthOfCluster({ ...facts, view }, Date.now()) };
  }

  private async sites(): Promise<Sites> {
    const { facts } = this;
    const [unknown, clusters, nodes, proxies] = await Promise.all([
      this.unknown(),
      facts.clusters(),
      facts.nodes(),
      facts.proxies(),
    ]);
    return { unknown, clusters, nodes, proxies };
  }
}

function systemsOf({ unknown, clusters, nodes, proxies }: Sites, selector?: string): System[] {
  const now = Date.now();
  const listed = <Facts>(
    kind: System['kind'],
    all: ByName<Facts>,
    rowOf: (facts: Facts, now: number) => System,
  ): System[] =>
    Array.from(all, ([name, each]) =>
      each ? rowOf(each, now) : unreadableSystem(kind, name, `${FOLDERS[kind]}/${name}`),
    );
  const rows = [
    ...listed('cluster', clusters, systemOfCluster),
    ...listed('node', nodes, systemOfNode),
    ...listed('proxy', proxies, systemOfProxy),
  ];

  const ofNode = (name = ''): Labels | undefined => nodes.get(name)?.view.labels;
  const labelSets = ({ kind, name, labels }: System): (Labels | undefined)[] => {
    if (kind === 'cluster') return clusters.get(name)?.view.members.map((each) => ofNode(each.name)) ?? [];
    return [kind === 'node' ? labels : { ...ofNode(proxies.get(name)?.view.node), ...labels }];
  };
  return withUnknown(rows, unknown).filter(
    (each) => selector === undefined || labelSets(each).some((labels) => selects(selector, labels)),
  );
}

function judged<Facts extends { view: object }>(
  facts: Facts,
  healthOf: (facts: Facts, now: number) => Verdict,
): WithHealth<Facts> {
  return { ...facts, view: { ...facts.view, ...healthOf(facts, Date.now()) } };
}

/** Without those whose records are damaged. */
function within<Facts>(scope: Scope, kind: System['kind'], all: ByName<Facts>): Facts[] {
  return [...all].flatMap(([name, facts]) =>
    facts !== undefined && scope.has({ kind, name }) ? [facts] : [],
  );
}

function theOne<Facts>(all: ByName<Facts>): Facts {
  const [facts] = all.values();
  if (!facts) throw new BeachheadError('Internal', 'A record that was just read gave no facts.');
  return facts;
}
