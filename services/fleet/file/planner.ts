import { setImmediate } from 'node:timers/promises';
import { mapConcurrently } from '../../../adapters/store/collection';
import type { Fleet } from '../../../adapters/store/fleet';
import type { Operations } from '../../../adapters/temporal/operations';
import type { ClusterRecord } from '../../../model/clusters/record';
import { attempt, hasCode, invalid, messageOf, noSuchNode } from '../../../model/errors';
import { checkControl } from '../../../model/fleet/confinement';
import { abridged, Damage } from '../../../model/fleet/damage';
import type { Change, PlanView } from '../../../model/fleet/file/changes';
import {
  changeOfCluster,
  changeOfNode,
  changeOfProxy,
  clusterAfter,
  nodesOfRows,
  removalOf,
} from '../../../model/fleet/file/decisions';
import {
  lineOf,
  nameOf,
  type Entry,
  type FleetFile,
  type Placed,
  type Section,
} from '../../../model/fleet/file/entries';
import type { Asker } from '../../../model/fleet/scope';
import { MAX_FLEET_CHANGES } from '../../../model/limits';
import { completeSpec } from '../../../model/proxies/plan';
import type { ProxySpec } from '../../../model/proxies/setting-schemas';
import type { ProxyPlanner } from '../../proxies/planner';
import { confineFile } from '../confined-files';
import { readIsolated } from './isolated';
import { refusalFor } from './read';

const KINDS = { clusters: 'cluster', nodes: 'node', proxies: 'proxy' } as const;
const DEEPEST = 10;

interface Parts {
  fleet: Fleet;
  planner: ProxyPlanner;
  operations: Operations;
}

export type Plan = Omit<PlanView, 'changes'> & { changes: Change[] };

/** Compares a file with the fleet, and changes nothing. It throws every fault of the file at once. */
export async function planFleet(
  parts: Parts,
  asker: Asker,
  request: { file: string; prune: boolean; ttl?: string },
  signal?: AbortSignal,
): Promise<Plan> {
  const { fleet } = parts;
  const { scope } = asker;
  const {
    file: written,
    findings,
    omitted,
    incomplete,
    impliesNodes,
  } = await readIsolated(request.file, signal);
  // An invalid entry's name is unknown, so a name is reported as missing from a section only if that section is whole.
  const isWhole = (section: Section): boolean => !incomplete.includes(section);
  const existing = {
    clusters: await fleet.clusters.records.names(),
    nodes: await fleet.nodes.names(),
    proxies: await fleet.proxies.names(),
  };
  const nodesOnRecord = new Set(existing.nodes);
  // These are kept out of `file`, so that they make nothing a candidate for pruning.
  const ofRows = (impliesNodes ? nodesOfRows(written.proxies ?? [], nodesOnRecord) : []).filter(
    ({ entry: { name } }) => !scope.isOutside({ kind: 'node', name }),
  );
  const confined = await confineFile(fleet, asker, { ...written, nodes: written.nodes ?? ofRows });
  const file = { ...confined, nodes: written.nodes && confined.nodes };
  const implied = written.nodes ? [] : (confined.nodes ?? []);
  const listed = (section: Section): string[] => file[section]?.map(({ entry }) => nameOf(entry)) ?? [];
  const unlisted = new Map<Section, string[]>();
  let additions = implied.filter(({ entry }) => !nodesOnRecord.has(entry.name)).length;
  for (const section of ['clusters', 'nodes', 'proxies'] as const) {
    const kept = new Set(listed(section));
    const isUnlisted = (name: string): boolean =>
      !kept.has(name) && scope.has({ kind: KINDS[section], name });
    unlisted.set(section, file[section] ? existing[section].filter(isUnlisted) : []);
    additions += kept.size - existing[section].filter((name) => kept.has(name)).length;
  }
  // This is known before any record is read.
  if (additions > MAX_FLEET_CHANGES)
    throw findings.length > 0 ? refusalFor(findings, omitted) : tooManyChanges(`at least ${additions}`);
  const remaining = (section: Section): Set<string> => {
    const going = new Set(request.prune ? unlisted.get(section) : []);
    return new Set([...listed(section), ...existing[section].filter((name) => !going.has(name))]);
  };
  if (request.prune) for (const name of unlisted.get('nodes') ?? []) checkControl(scope, name);

  const skipped: string[] = [];
  const decideEach = async <Of extends Section>(
    entries: Placed<Of>[] | undefined,
    decide: (entry: Entry<Of>) => Promise<Change | undefined>,
  ): Promise<(Change | undefined)[]> => {
    const decided = await mapConcurrently(entries ?? [], async ({ entry, ...place }) => {
      // An entry that needs no record would otherwise never let the server attend to anything else.
      await setImmediate();
      signal?.throwIfAborted();
      try {
        return [await decide(entry)];
      } catch (error) {
        if (!hasCode(error, 'InvalidInput', 'Conflict', 'NotFound', 'Corrupt')) throw error;
        const message = messageOf(error);
        if (hasCode(error, 'Corrupt')) skipped.push(`${nameOf(entry)} is left as it is. ${message}`);
        else findings.push({ line: lineOf(place, message.split(/[.:]/, 1)[0]), message });
        return [];
      }
    });
    return decided.flat();
  };

  const clusters = new Map<string, ClusterRecord>();
  const keptClusters = remaining('clusters');
  for (const record of (await fleet.clusters.records.survey()).records)
    if (keptClusters.has(record.name)) clusters.set(record.name, record);
  const ofClusters = await decideEach<'clusters'>(file.clusters, (entry) =>
    fleet.clusters.records.get(entry.name).then((record) => {
      clusters.set(entry.name, clusterAfter(entry, record));
      return changeOfCluster(entry, record);
    }),
  );

  const unjoined: string[] = [];
  const ofNodes = await decideEach<'nodes'>(file.nodes ?? implied, async (entry) => {
    const { name, cluster, certificateSecret } = entry;
    const [record, settings, membership] = await Promise.all([
      fleet.nodes.get(name),
      fleet.nodeSettings.get(name),
      fleet.clusters.of(name),
    ]);
    const named = cluster === undefined ? undefined : clusters.get(cluster);
    // This throws if the cluster's record is damaged, which is no fault of the file.
    if (cluster !== undefined && !named) await fleet.clusters.records.get(cluster);
    if (!isWhole('clusters') && cluster !== undefined && !named) return undefined;
    if (certificateSecret !== undefined) await fleet.secrets.reveal('certificateSecret', certificateSecret);
    const joining =
      record?.join.state === 'open' && (await parts.operations.running(record.join.operation)) !== undefined;
    // A new line would start the join again, and so shut out a host that has been let in and is on its way.
    if (record?.joinedAt === undefined && !(joining && record.identity)) unjoined.push(name);
    return changeOfNode(
      entry,
      { record, settings, joining, present: membership?.record, named },
      request.ttl ?? '7d',
    );
  });

  const nodes = new Set([...remaining('nodes'), ...implied.map(({ entry }) => entry.name)]);
  const pruned = new Set(unlisted.get('nodes'));
  const depthOf = depthsIn(file);
  const ofProxies = await decideEach<'proxies'>(file.proxies, async (entry) => {
    const { before, after } = await specsOf(parts, entry);
    if (after.node !== undefined && !nodes.has(after.node) && isWhole('nodes'))
      throw invalid(
        `node: ${pruned.has(after.node) ? `${after.node} would be pruned. List it under nodes.` : noSuchNode(after.node).message}`,
      );
    return changeOfProxy(entry, before, after, depthOf(entry));
  });
  if (findings.length > 0) throw refusalFor(findings, omitted);

  const decided = [...ofClusters, ...(file.nodes ? ofNodes : ofNodes.filter(Boolean)), ...ofProxies];
  const { spare, damaged } = await prunable(fleet, unlisted);
  const changes = [
    ...decided.filter((each) => each !== undefined),
    ...(request.prune ? spare.map(({ kind, name }) => removalOf(kind, name)) : []),
  ];
  if (changes.length > MAX_FLEET_CHANGES) throw tooManyChanges(String(changes.length));
  return {
    changes: changes.sort((a, b) => a.stage - b.stage),
    unchanged: decided.filter((each) => each === undefined).length,
    unlisted: request.prune ? [] : spare,
    unjoined: unjoined.sort(),
    warnings: abridged([...skipped, ...damaged]),
  };
}

/** A subject whose record is damaged is not pruned: the file may be an export that could not list it. */
async function prunable(
  fleet: Fleet,
  unlisted: Map<Section, string[]>,
): Promise<{ spare: PlanView['unlisted']; damaged: string[] }> {
  const collections = { clusters: fleet.clusters.records, nodes: fleet.nodes, proxies: fleet.proxies };
  const spare: PlanView['unlisted'] = [];
  const damaged: string[] = [];
  for (const [section, names] of unlisted) {
    const damages = await mapConcurrently(names, async (name) => {
      const record = await collections[section].read(name);
      return { name, damage: record instanceof Damage ? record.message : undefined };
    });
    for (const { name, damage } of damages) {
      if (damage === undefined) spare.push({ kind: KINDS[section], name });
      else damaged.push(`${name} is never pruned while it is damaged. ${damage}`);
    }
  }
  return { spare, damaged };
}

function tooManyChanges(count: string): Error {
  return invalid(`file: makes ${count} changes, and the limit is ${MAX_FLEET_CHANGES}. Apply it in parts.`);
}

/** Does not check that the proxy's node exists, because the same file may add it. The caller checks that. */
async function specsOf(
  { fleet, planner, operations }: Parts,
  entry: Entry<'proxies'>,
): Promise<{ before?: ProxySpec; after: ProxySpec }> {
  const { current, draft } = (await fleet.proxies.get(entry.fqdn)) ?? {};
  // Compare with a change that is still waiting for its site as if it were complete, so that it is not started twice.
  if (draft && (await operations.running(draft.operation)))
    return { before: draft.spec, after: completeSpec(entry, draft.spec) };
  const unplaced = { ...entry, node: null };
  const after = current ? (await planner.change(unplaced)).after : await planner.specOfNew(unplaced);
  return {
    before: current?.spec,
    after: { ...after, node: entry.node === undefined ? current?.spec.node : (entry.node ?? undefined) },
  };
}

function depthsIn({ proxies = [] }: FleetFile): (entry: Entry<'proxies'>) => number {
  const byName = new Map<string | undefined, Entry<'proxies'>>(
    proxies.map(({ entry }) => [entry.fqdn, entry]),
  );
  const depthOf = ({ server = '' }: Entry<'proxies'>, below = 0): number => {
    const parent = byName.get(attempt(() => new URL(server).hostname));
    return parent && below < DEEPEST ? depthOf(parent, below + 1) : below;
  };
  return (entry) => depthOf(entry);
}
