/** The limits that hold for a proxy's background traffic, and how a running warming hears of a change. */
import { stricterOf, type Limits } from '../model/link-policy';
import type { Fqdn } from '../model/names';
import type { NodeChange } from '../model/node';
import type { ProxySpec } from '../model/proxy';
import { FILL } from '../model/proxy-jobs';
import type { Fleet } from './store/fleet';
import type { Operations } from './temporal/operations';

export async function limitsOf(fleet: Fleet, spec: ProxySpec): Promise<Limits> {
  return stricterOf([spec, spec.node && (await fleet.nodeSettings.get(spec.node))]);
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
  await fleet.changeNode(change);
  if (change.window === undefined && change.bandwidth === undefined) return;
  for (const fqdn of await fleet.proxiesOn(change.name)) await announceLimits(operations, fqdn);
}
