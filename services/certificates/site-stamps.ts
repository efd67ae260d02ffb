import type { Fleet } from '../../adapters/store/fleet';
import { InterimCertificates } from '../../adapters/store/interim-certificates';
import type { Identity } from '../../model/certificates/identity';

/**
 * Every node and proxy as "KIND/NAME", with a stamp that changes whenever a record does from which its certificates are
 * read, or it is revoked.
 */
export async function stampsOfSites(fleet: Fleet): Promise<Map<string, string>> {
  const { store, nodes, proxies, identities, presented } = fleet;
  const stamps = new Map<string, string>();
  const add = async (kind: Identity['kind'], folders: { folder: string }[]): Promise<void> => {
    const listed = await Promise.all(folders.map(({ folder }) => store.recentVersions(`${folder}/`)));
    for (const key of listed[0]?.keys() ?? []) {
      const name = key.slice(key.indexOf('/') + 1);
      const versions = folders.map(({ folder }, index) => listed[index]?.get(`${folder}/${name}`));
      stamps.set(`${kind}/${name}`, versions.join());
    }
  };
  await Promise.all([
    add('node', [nodes, identities.node]),
    add('proxy', [proxies, identities.proxy, presented, new InterimCertificates(store)]),
  ]);
  for (const revoked of await fleet.revocations.names()) {
    const site = revoked.slice(0, revoked.lastIndexOf('/'));
    const stamp = stamps.get(site);
    if (stamp !== undefined) stamps.set(site, `${stamp},${revoked}`);
  }
  return stamps;
}
