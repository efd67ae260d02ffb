/** Which proxies a request is about, and whether a node can take another. */
import type { Fleet, Onboarded } from '../../adapters/store/fleet';
import { BeachheadError, invalid } from '../../model/errors';
import { describeSkipped, withSkipped, type Damage, type Skipped } from '../../model/fleet/damage';
import { MAX_TARGETS } from '../../model/limits';
import { MAX_PROXIES_ON_A_NODE, nodeIsFull } from '../../model/nodes/check-in';
import type { Targets } from '../../model/proxies/jobs';
import { syncsBootFiles, type ProxyRecord } from '../../model/proxies/record';
import { selects } from '../../model/values/labels';
import type { Fqdn } from '../../model/values/names';

/** `damaged` has the records that might have been chosen, if they could be read. A damaged one that is named fails. */
export async function chosenProxies(
  fleet: Fleet,
  { fqdns, selector }: Targets,
): Promise<{ chosen: Onboarded[]; damaged: Damage[] }> {
  if (fqdns)
    return {
      chosen: await Promise.all([...new Set(fqdns)].map((fqdn) => fleet.requireOnboarded(fqdn))),
      damaged: [],
    };
  const { records, damaged } = await fleet.proxies.survey();
  const chosen = records.filter(
    (record): record is Onboarded =>
      record.current !== undefined &&
      (selector === undefined || selects(selector, record.current.spec.labels)),
  );
  if (chosen.length > MAX_TARGETS)
    throw invalid(
      `selector: ${chosen.length} proxies are more than the limit of ${MAX_TARGETS}; choose fewer`,
    );
  if (chosen.length > 0) return { chosen, damaged };
  const refusal = `No proxy ${selector ? `has ${selector}` : 'is onboarded'}. See "beachhead proxy list".`;
  throw new BeachheadError('NotFound', [refusal, ...describeSkipped(damaged)].join('\n'));
}

/** Those that are named, which must all serve synced boot files, or else all that do. */
export async function tftpProxies(fleet: Fleet, fqdns: Fqdn[] | undefined): Promise<(Fqdn | Skipped)[]> {
  const { records, damaged } = fqdns
    ? { records: (await chosenProxies(fleet, { fqdns })).chosen, damaged: [] }
    : await fleet.proxies.survey();
  const syncs = ({ current }: ProxyRecord): boolean => current !== undefined && syncsBootFiles(current.spec);
  const without = fqdns && records.find((record) => !syncs(record));
  if (without) throw invalid(`proxy: ${describeUnsynced(without)}`);
  return withSkipped(
    records.filter(syncs).map(({ fqdn }) => fqdn),
    damaged,
  );
}

function describeUnsynced({ fqdn, current }: ProxyRecord): string {
  return current?.spec.tftpFrom === 'parent'
    ? `${fqdn} takes no synced boot files. To change that, run "beachhead proxy set ${fqdn} --tftp-from sync".`
    : `${fqdn} does not serve TFTP. Turn it on with "beachhead proxy set ${fqdn} --tftp".`;
}

/** Call this after writing the proxy's draft, so that two proxies that are added at once count each other. */
export async function checkRoomOn(fleet: Fleet, node: string): Promise<void> {
  if ((await fleet.proxiesOn(node)).length > MAX_PROXIES_ON_A_NODE) throw nodeIsFull(node);
}
