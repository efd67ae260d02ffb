/** Revocations that take no lock and ask no site, so that nothing can make them wait. */
import { gunzipSync } from 'node:zlib';
import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { readWhole } from '../../adapters/store/object-store';
import { identityUri, type Identity } from '../../model/certificates/identity';
import { Damage, ignoreDamage } from '../../model/fleet/damage';
import { revisionsOf, revisionsOn } from '../../model/proxies/record';
import type { Fqdn } from '../../model/values/names';

type Site = Pick<Identity, 'kind' | 'name'>;

/**
 * Revokes a node and its proxies, whose keys are on the same host. Returns the proxies' names. The gateway refuses a
 * proxy whose record is damaged, and a restore of that record revokes it.
 */
export async function shutOutNode(fleet: Fleet, name: string, reason: string): Promise<Fqdn[]> {
  // Revoke the node first, or it could fetch the tarball of a proxy that is added after the listing below.
  await shutOut(fleet, { kind: 'node', name }, reason);
  const proxies = await fleet.proxiesOn(name);
  await mapConcurrently(proxies, async (fqdn) => {
    for (const each of revisionsOn(name, await fleet.proxies.get(fqdn)))
      await fleet.revocations.add({ kind: 'proxy', name: fqdn, incarnation: each.incarnation }, reason);
  });
  return proxies;
}

export function shutOutProxy(fleet: Fleet, name: string, reason: string): Promise<void> {
  return shutOut(fleet, { kind: 'proxy', name }, reason);
}

async function shutOut(fleet: Fleet, site: Site, reason: string): Promise<void> {
  for (const incarnation of await incarnationsOf(fleet, site))
    await fleet.revocations.add({ ...site, incarnation }, reason);
}

/** A proxy that is being changed may have two identities. Those of a damaged record are gathered from elsewhere. */
export async function incarnationsOf(fleet: Fleet, site: Site): Promise<string[]> {
  const record = await (site.kind === 'node' ? fleet.nodes : fleet.proxies).read(site.name);
  if (record instanceof Damage) return salvageIncarnations(fleet, site, record.key);
  const identities = record && 'join' in record ? [record.identity] : revisionsOf(record);
  return identities.flatMap((each) => each?.incarnation ?? []);
}

async function salvageIncarnations(fleet: Fleet, site: Site, key: string): Promise<string[]> {
  const { kind, name } = site;
  const remains = String(await readWhole(fleet.store, key));
  const found = [
    ...(remains.match(/(?<="incarnation": ?")[\da-f-]{8,40}(?=")/g) ?? []),
    (await fleet.identities[kind].get(name))?.incarnation,
    ...(kind === 'node' ? [(await fleet.contacts.get(name))?.incarnation] : await inTarballs(fleet, name)),
  ];
  return [...new Set(found)].filter((each) => each !== undefined);
}

/** A proxy that has never run has no certificate, and its tarball would still let a container enrol. */
async function inTarballs(fleet: Fleet, name: string): Promise<(string | undefined)[]> {
  const start = identityUri(fleet.id, { kind: 'proxy', name, incarnation: '' });
  return mapConcurrently(await fleet.tarballs.digestsOf(name), async (digest) => {
    const tarball = await fleet.tarballs.get(name, digest).catch(ignoreDamage);
    return tarball && /^[\da-f-]{8,40}/.exec(String(gunzipSync(tarball)).split(start)[1] ?? '')?.[0];
  });
}
