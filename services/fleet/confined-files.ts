import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { confinedFile } from '../../model/fleet/confined-file';
import type { FleetFile } from '../../model/fleet/file/entries';
import type { Asker } from '../../model/fleet/scope';

/** Reads what `confinedFile` needs. A caller with no selector gets its file back as it is. */
export async function confineFile(fleet: Fleet, asker: Asker, file: FleetFile): Promise<FleetFile> {
  const { scope } = asker;
  if (scope.selector === undefined) return file;
  const own = (file.proxies ?? [])
    .map(({ entry }) => entry.fqdn)
    .filter((name) => scope.has({ kind: 'proxy', name }));
  const [specs, clusters] = await Promise.all([
    mapConcurrently(own, async (fqdn) => [fqdn, (await fleet.proxies.get(fqdn))?.current?.spec] as const),
    fleet.clusters.records.survey(),
  ]);
  const members = clusters.records.flatMap((record) => record.members);
  return confinedFile(asker, file, {
    proxies: new Map(specs),
    certificateSecrets: new Map(members.map(({ name, settings }) => [name, settings.certificateSecret])),
  });
}
