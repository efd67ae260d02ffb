/** The limits on a site's background traffic, and how a running cache fill is told that they have changed. */
import type { Fleet } from '../../adapters/store/fleet';
import type { Operations } from '../../adapters/temporal/operations';
import { nodeLimitsOf, type NodeLimits } from '../../model/fleet/upgrade';
import { withNodeChanges, type NodeChange } from '../../model/nodes/record';
import { FILL } from '../../model/proxies/jobs';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import { stricterOf, type Limits } from '../../model/values/link-policy';
import type { Fqdn, NodeName } from '../../model/values/names';

export async function limitsOf(fleet: Fleet, spec: ProxySpec): Promise<Limits> {
  return stricterOf([spec, spec.node && (await fleet.nodeSettings.get(spec.node))]);
}

/** A damaged record sets no limit, so that it cannot stop the upload of a cluster's archive. */
export async function limitsOfNode(fleet: Fleet, name: NodeName): Promise<NodeLimits> {
  const proxies = await Promise.all(
    (await fleet.proxiesOn(name)).map((fqdn) => fleet.proxies.getIfSound(fqdn)),
  );
  return nodeLimitsOf(
    (await fleet.nodeSettings.getIfSound(name)) ?? {},
    proxies.flatMap((record) => record?.current?.spec ?? []),
  );
}

/** Call it after the new limits are stored. */
export async function announceLimits(operations: Operations, fqdn: Fqdn): Promise<void> {
  for (const id of await operations.runningFor(fqdn, FILL.type))
    await operations.signal(id, FILL.limitsChanged);
}

export async function changeNodeSettings(
  { fleet, operations }: { fleet: Fleet; operations: Operations },
  change: NodeChange,
): Promise<void> {
  const { name, ...changes } = change;
  await fleet.requireNode(name);
  await fleet.nodeSettings.put(name, withNodeChanges(await fleet.nodeSettings.getIfSound(name), changes));
  if (change.window === undefined && change.bandwidth === undefined) return;
  for (const fqdn of await fleet.proxiesOn(name)) await announceLimits(operations, fqdn);
}
