/** What is asked of a node itself. */
import type { z } from 'zod';
import type { logsRequest } from '../../model/node';
import type { HostReport } from '../../model/site';
import type { NodeStatus } from '../../model/views';
import type { ApiParts } from '../parts';

export async function statusOfNode(
  { fleet, operations, overview }: ApiParts,
  name: string,
): Promise<NodeStatus> {
  const record = await fleet.requireNode(name);
  const [view, proxies, host] = await Promise.all([
    overview.node(record),
    overview.proxies(),
    record.joinedAt
      ? operations.run<HostReport | undefined>('inspectNode', { name }, `Inspect ${name}`)
      : undefined,
  ]);
  const state = !record.joinedAt || view.state === 'revoked' ? view.state : host ? 'ready' : 'offline';
  return {
    ...view,
    state,
    proxies: proxies.filter((each) => each.view.node === name).map((each) => each.view.fqdn),
    host,
  };
}

export async function logOf(
  { fleet, operations }: ApiParts,
  request: z.input<typeof logsRequest>,
): Promise<string> {
  const { slot } = await operations.run<{ slot: string }>(
    'collectLogs',
    request,
    `Collect logs from ${request.name}`,
  );
  return (await fleet.slots.take(slot)).toString();
}
