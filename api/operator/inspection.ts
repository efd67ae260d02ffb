/** Queries that call the node itself, and do not only read the store. */
import type { Scope } from '../../model/fleet/scope';
import type { NodeName } from '../../model/values/names';
import type { NodeStatus } from '../../model/views';
import type { Services } from '../../services/services';

export async function statusOfNode(
  { fleet, operations, overview }: Services,
  name: NodeName,
  scope: Scope,
): Promise<NodeStatus> {
  const record = await fleet.requireNode(name);
  const [proxies, host] = await Promise.all([
    overview.proxies(),
    record.joinedAt ? operations.run('inspectNode', { name }) : undefined,
  ]);
  return {
    ...(await overview.node(record, Boolean(host))),
    proxies: proxies.filter((each) => each.view.node === name).map((each) => each.view.fqdn),
    // What a node says of its cluster names the other members.
    host: host && scope.isInSharedCluster(name) ? { ...host, cluster: undefined } : host,
  };
}
