/** Decides which change each entry of a fleet file needs, given the fleet's records. */
import { checkFitsDriver, clusterConfiguration } from '../../clusters/configuration';
import {
  checkChange,
  enrolled,
  memberOf,
  memberSettings,
  newCluster,
  type ClusterRecord,
} from '../../clusters/record';
import { invalid, noSuchCluster } from '../../errors';
import { joinRequest } from '../../nodes/join';
import { withNodeChanges, type NodeRecord, type NodeSettings } from '../../nodes/record';
import { changedFields } from '../../proxies/plan';
import type { ProxySpec } from '../../proxies/setting-schemas';
import { withLabelChanges } from '../../values/labels';
import type { NodeName } from '../../values/names';
import { parseInput } from '../../values/parse';
import { differences, STAGES, type Change } from './changes';
import type { Entry, Placed } from './entries';

/** The record as it will be, for the file's nodes to be checked against. */
export function clusterAfter(entry: Entry<'clusters'>, record: ClusterRecord | undefined): ClusterRecord {
  const configuration = entry.configuration ?? record?.configuration ?? clusterConfiguration.parse({});
  return { ...(record ?? newCluster({ ...entry, configuration, incarnation: '' })), configuration };
}

export function changeOfCluster(
  entry: Entry<'clusters'>,
  record: ClusterRecord | undefined,
): Change | undefined {
  const { name, driver, initNode, configuration } = entry;
  const about = { kind: 'cluster', name, stage: STAGES.clusters } as const;
  if (!record) {
    checkFitsDriver(driver, initNode, clusterAfter(entry, record).configuration);
    return {
      ...about,
      action: 'add',
      fields: differences({}, { driver, initNode }),
      workflow: { type: 'createCluster', input: entry },
    };
  }
  const [fixed] = differences(record, { driver, initNode });
  if (fixed) throw invalid(`${fixed.field}: is ${fixed.from ?? ''} for ${name}, and cannot change`);
  checkChange(record, configuration, false);
  const fields = configuration ? differences(record, { configuration }) : [];
  return fields.length === 0
    ? undefined
    : {
        ...about,
        action: 'change',
        fields,
        workflow: { type: 'updateCluster', input: { name, configuration } },
      };
}

/**
 * An entry for each node that the rows of a spreadsheet name. A node that is new gets the labels on which its rows agree,
 * so that a selector finds the whole shop. One that exists keeps its own.
 */
export function nodesOfRows(rows: Placed<'proxies'>[], existing: ReadonlySet<string>): Placed<'nodes'>[] {
  const nodes = new Map<NodeName, Placed<'nodes'>>();
  for (const { entry, line } of rows) {
    if (!entry.node) continue;
    const earlier = nodes.get(entry.node);
    const own = existing.has(entry.node) ? {} : withLabelChanges({}, entry.labels ?? {});
    const shared = Object.entries(own).filter(
      ([key, value]) => !earlier || earlier.entry.labels?.[key] === value,
    );
    nodes.set(entry.node, {
      line: earlier?.line ?? line,
      lines: new Map(),
      entry: { name: entry.node, labels: Object.fromEntries(shared) },
    });
  }
  return [...nodes.values()];
}

export interface NodeEntryFacts {
  record: NodeRecord | undefined;
  settings: NodeSettings | undefined;
  /** Whether the node's join is running. */
  joining: boolean;
  /** `present` is the cluster that the node is in now, and `named` the one that the entry names. */
  present: ClusterRecord | undefined;
  named: ClusterRecord | undefined;
}

export function changeOfNode(entry: Entry<'nodes'>, facts: NodeEntryFacts, ttl: string): Change | undefined {
  const { name, labels, bandwidth, window, cluster, ...given } = entry;
  const { record, present, named } = facts;
  const member = memberSettings.parse(JSON.parse(JSON.stringify(given)));
  const [stray] = Object.keys(member);
  if (cluster === undefined && stray !== undefined) throw invalid(`${stray}: has no use without a cluster`);
  if (cluster !== undefined && !named) throw invalid(`cluster: ${noSuchCluster(cluster).message}`);
  if (named && present && named.name !== present.name)
    throw invalid(
      `cluster: ${name} is in ${present.name}. Run "beachhead cluster leave ${present.name} ${name}" first`,
    );
  if (named) enrolled(named, name, member, 0);

  const settings = withNodeChanges(facts.settings, { labels, bandwidth, window });
  const own = differences(facts.settings, settings, ['labels', 'bandwidth', 'window']);
  const joined = record?.joinedAt !== undefined;
  const adding = !joined && !facts.joining;
  const membership = present
    ? { cluster: present.name, ...memberOf(present, name)?.settings }
    : facts.joining
      ? record?.join.request
      : {};
  const moved = cluster === undefined ? [] : differences(membership, { cluster, ...member });
  if (!adding && own.length + moved.length === 0) return undefined;

  const workflow = joined
    ? { type: 'setMember', input: { name: cluster, node: name, ...member } }
    : {
        type: 'join',
        input: parseInput(joinRequest, {
          ...record?.join.request,
          name,
          replace: false,
          ttl,
          ...(cluster && { cluster, ...member }),
        }),
      };
  return {
    kind: 'node',
    name,
    stage: STAGES.nodes,
    action: adding ? 'add' : 'change',
    fields: [...moved, ...own],
    settings: own.length > 0 ? { labels, bandwidth, window } : undefined,
    workflow: adding || moved.length > 0 ? workflow : undefined,
  };
}

/** `depth` is the number of the proxy's ancestors (its parent, and so on) that the file also lists. */
export function changeOfProxy(
  entry: Entry<'proxies'>,
  before: ProxySpec | undefined,
  after: ProxySpec,
  depth: number,
): Change | undefined {
  const changed = before
    ? changedFields(before, after)
    : ['server', ...Object.keys(entry).filter((field) => field !== 'server')];
  if (changed.length === 0) return undefined;
  return {
    kind: 'proxy',
    name: entry.fqdn,
    stage: STAGES.proxies + depth,
    action: before ? 'change' : 'add',
    fields: differences(before, after, changed),
    workflow: { type: before ? 'updateProxy' : 'onboardProxy', input: entry },
  };
}

export function removalOf(kind: Change['kind'], name: string): Change {
  const [stage, type, input] = (
    {
      proxy: [STAGES.prunedProxies, 'removeProxy', { fqdn: name }],
      cluster: [STAGES.prunedClusters, 'removeCluster', { name }],
      node: [STAGES.prunedNodes, 'removeNode', { name }],
    } as const
  )[kind];
  return { kind, name, action: 'remove', fields: [], stage, workflow: { type, input } };
}
