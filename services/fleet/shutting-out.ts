/** Revocations that take no lock and ask no site, so that nothing can make them wait. */
import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { revisionsOf, revisionsOn } from '../../model/proxies/record';
import type { Fqdn } from '../../model/values/names';

/** Revokes a node and its proxies, whose keys are on the same host. Returns the proxies' names. */
export async function shutOutNode(fleet: Fleet, name: string, reason: string): Promise<Fqdn[]> {
  const incarnation = (await fleet.nodes.get(name))?.identity?.incarnation;
  // Revoke the node first, or it could fetch the tarball of a proxy that is added after the listing below.
  if (incarnation !== undefined) await fleet.revocations.add({ kind: 'node', name, incarnation }, reason);
  const proxies = await fleet.proxiesOn(name);
  await mapConcurrently(proxies, async (fqdn) => {
    for (const each of revisionsOn(name, await fleet.proxies.get(fqdn)))
      await fleet.revocations.add({ kind: 'proxy', name: fqdn, incarnation: each.incarnation }, reason);
  });
  return proxies;
}

/** A proxy that is being changed may have two identities. */
export async function shutOutProxy(fleet: Fleet, name: string, reason: string): Promise<void> {
  for (const { incarnation } of revisionsOf(await fleet.proxies.get(name)))
    await fleet.revocations.add({ kind: 'proxy', name, incarnation }, reason);
}
