/** Queries that call the node itself, and do not only read the store. */
import type { NodeName } from '../../model/values/names';
import type { NodeStatus } from '../../model/views';
import type { Services } from '../../services/services';

export async function statusOfNode(
  { fleet, operations, overview }: Services,
  name: NodeName,
): Promise<NodeStatus> {
  const record = await fleet.requireNode(name);
  const [proxies, host] = await Promise.all([
    overview.proxies(),
    record.joinedAt ? operations.run('inspectNode', { name }) : undefined,
  ]);
  return {
    ...(await overview.node(record, Boolean(host))),
    proxies: proxies.filter((each) => each.view.node === name).map((each) => each.view.fqdn),
    host,
  };
}
