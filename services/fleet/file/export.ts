import { stringify } from 'yaml';
import { mapConcurrently } from '../../../adapters/store/collection';
import type { Fleet } from '../../../adapters/store/fleet';
import { memberOf } from '../../../model/clusters/record';
import { entryOfCluster, entryOfNode, entryOfProxy } from '../../../model/fleet/file/export';
import { revisionsOf } from '../../../model/proxies/record';

export async function exportFleet(fleet: Fleet): Promise<string> {
  const clusters = (await fleet.clusters.records.all()).map(entryOfCluster);
  const nodes = await mapConcurrently(await fleet.nodes.all(), async ({ name, joinedAt, join }) => {
    const [settings, membership] = await Promise.all([fleet.nodeSettings.get(name), fleet.clusters.of(name)]);
    const taken = membership && {
      cluster: membership.record.name,
      ...memberOf(membership.record, name)?.settings,
    };
    return entryOfNode(name, settings, taken ?? (joinedAt === undefined ? join.request : undefined));
  });
  const proxies = (await fleet.proxies.all()).flatMap((record) =>
    revisionsOf(record)
      .slice(0, 1)
      .map(({ spec }) => entryOfProxy(record.fqdn, spec)),
  );
  // Quoted so that a reader of either version of YAML gets the same.
  return stringify(
    { clusters, nodes, proxies },
    { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 },
  );
}
