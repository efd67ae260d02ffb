import { writeFleetYaml } from '../../../adapters/formats/fleet-writer';
import { mapConcurrently } from '../../../adapters/store/collection';
import type { Fleet } from '../../../adapters/store/fleet';
import { abridged, Damage } from '../../../model/fleet/damage';
import { entryOfCluster, entryOfNode, entryOfProxy } from '../../../model/fleet/file/export';
import { Scope, type Site } from '../../../model/fleet/scope';
import type { NodeRecord } from '../../../model/nodes/record';
import { revisionsOf } from '../../../model/proxies/record';
import { printable } from '../../../model/values/text';

/**
 * A damaged node or proxy is listed by its name alone. Such an entry changes nothing, and keeps `apply --prune` from
 * removing its subject later. The warnings also head the file, for whoever did not see them.
 */
export async function fleetAsFile(
  fleet: Fleet,
  scope = Scope.FLEET,
): Promise<{ file: string; warnings: string[] }> {
  const [clusters, nodes, proxies] = await Promise.all([
    surveyWithin(scope, 'cluster', fleet.clusters.records),
    surveyWithin(scope, 'node', fleet.nodes),
    surveyWithin(scope, 'proxy', fleet.proxies),
  ]);
  const ofNodes = await mapConcurrently(nodes.records, (record) => exportNode(fleet, record, scope));
  const sections = {
    clusters: clusters.records.map(entryOfCluster),
    nodes: [
      ...ofNodes.map(({ entry }) => entry),
      ...nodes.damaged.map(({ subject }) => ({ name: subject?.name })),
    ],
    proxies: [
      ...proxies.records.flatMap((record) =>
        revisionsOf(record)
          .slice(0, 1)
          .map(({ spec }) => entryOfProxy(record.fqdn, spec)),
      ),
      ...proxies.damaged.map(({ subject }) => ({ fqdn: subject?.name })),
    ],
  };
  const warnings = abridged([
    ...clusters.damaged.map(
      ({ subject, message }) =>
        `This file lacks the cluster ${subject?.name ?? ''}, so do not prune by it. ${message}`,
    ),
    ...[...nodes.damaged, ...ofNodes.flatMap(({ damage }) => damage ?? []), ...proxies.damaged].map(
      ({ subject, message }) => `This file lacks the settings of ${subject?.name ?? ''}. ${message}`,
    ),
  ]);
  const yaml = await writeFleetYaml(sections);
  const comments = warnings.map((warning) => `# ${printable(warning).replace(/\s+/g, ' ')}\n`);
  return { file: comments.join('') + yaml, warnings };
}

async function surveyWithin<Record extends { name: string } | { fqdn: string }>(
  scope: Scope,
  kind: Site['kind'],
  collection: { survey(): Promise<{ records: Record[]; damaged: Damage[] }> },
): Promise<{ records: Record[]; damaged: Damage[] }> {
  const { records, damaged } = await collection.survey();
  return {
    records: records.filter((each) => scope.has({ kind, name: 'fqdn' in each ? each.fqdn : each.name })),
    damaged: scope.selector === undefined ? damaged : [],
  };
}

async function exportNode(
  { nodeSettings, clusters }: Fleet,
  { name, joinedAt, join }: NodeRecord,
  scope: Scope,
): Promise<{ entry: object; damage?: Damage }> {
  const [settings, taken] = await Promise.all([
    nodeSettings.read(name),
    clusters.of(name).then(
      (found) => found && { cluster: found.record.name, ...found.member.settings },
      async (error: unknown) => {
        if (!(error instanceof Damage)) throw error;
        return { cluster: (await clusters.memberships.get(name))?.cluster };
      },
    ),
  ]);
  const found = taken ?? (joinedAt === undefined ? join.request : undefined);
  const membership = scope.has({ kind: 'cluster', name: found?.cluster ?? '' }) ? found : undefined;
  if (settings instanceof Damage)
    return { entry: entryOfNode(name, undefined, membership), damage: settings };
  return { entry: entryOfNode(name, settings, membership) };
}
