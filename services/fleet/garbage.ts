import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import type { Identity } from '../../model/certificates/identity';
import { hasCode, messageOf } from '../../model/errors';
import { abridged } from '../../model/fleet/damage';
import type { Collected } from '../../model/fleet/retention';
import { revisionsOf } from '../../model/proxies/record';
import { EventLog } from '../health/event-log';
import { deleteOldCommands } from '../nodes/access/commands';
import { deleteOldInvitations } from '../nodes/invitations';
import type { Services } from '../services';
import { DamageFinder } from './damage';
import { closeDays, deleteOldTraffic } from './savings';

/** Deletes what the store no longer needs. While a record is damaged, whatever it might refer to is kept. */
export const garbageCollection = ({ fleet, operations }: Services) => {
  const before = (kind: keyof typeof fleet.retention): number => Date.now() - fleet.retention[kind];

  const isOnRecord = async ({ kind, name, incarnation }: Identity): Promise<boolean> => {
    const identities =
      kind === 'node'
        ? [(await fleet.nodes.get(name))?.identity]
        : revisionsOf(await fleet.proxies.get(name));
    return identities.some((each) => each?.incarnation === incarnation);
  };

  return {
    /** A proxy that has not been upgraded keeps its image, since its node may have to fetch that again. */
    async collectImages(): Promise<Collected> {
      await fleet.hold.refuse();
      const warnings: string[] = [];
      const count = await unlessCorrupt(warnings, async () => {
        const running = (await fleet.proxies.all()).flatMap(revisionsOf).flatMap(({ image }) => image ?? []);
        return fleet.images.collect(running, before('images'));
      });
      return { count: count ?? 0, warnings };
    },

    /** An identity that is still on record has only its revocation to keep it out, so that never expires. */
    async collectRevocations(): Promise<Collected> {
      const warnings = await dropDisposable(fleet);
      const deleted = await mapConcurrently([...(await fleet.revocations.names())], (name) =>
        unlessCorrupt(warnings, () => fleet.revocations.expire(name, before('revocations'), isOnRecord)),
      );
      return { count: deleted.filter(Boolean).length, warnings: abridged(warnings) };
    },

    /** Deletes old events, commands and invitations too, and counts the audit entries. */
    async collectAudit(): Promise<number> {
      await closeDays(fleet);
      await deleteOldTraffic(fleet);
      await new EventLog(fleet.store).deleteBefore(before('events'));
      await deleteOldCommands({ fleet, operations });
      await deleteOldInvitations(fleet);
      return fleet.audit.deleteBefore(before('audit'));
    },
  } as const;
};

/** Most are replaced within a minute. The rest, such as the report of a site that is gone, would stay for ever. */
async function dropDisposable(fleet: Fleet): Promise<string[]> {
  const warnings: string[] = [];
  for (const { key, subject } of await new DamageFinder(fleet).find(
    'exact',
    ({ disposable }) => disposable === true,
  )) {
    await unlessCorrupt(warnings, async () => {
      const isMembership = subject && key === fleet.clusters.memberships.keyOf(subject.name);
      await (isMembership ? fleet.clusters.rebuildMembership(subject.name) : fleet.store.delete(key));
      warnings.push(`${key} was damaged, and has been ${isMembership ? 'rebuilt' : 'deleted'}.`);
    });
  }
  return warnings;
}

async function unlessCorrupt<Value>(
  warnings: string[],
  work: () => Promise<Value>,
): Promise<Value | undefined> {
  try {
    return await work();
  } catch (error) {
    if (!hasCode(error, 'Corrupt')) throw error;
    warnings.push(messageOf(error));
    return undefined;
  }
}
