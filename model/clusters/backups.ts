import { z } from 'zod';
import { nodeName } from '../values/names';
import { Broken, typedText } from '../values/parse';
import { driverId } from './record';

export const backupId = typedText((text): string | Broken =>
  /^(latest|\d{8}-\d{6}-[\da-f]{4})$/i.test(text)
    ? text.toLowerCase()
    : new Broken('must be "latest", or an id from "beachhead cluster backups"'),
);

export const backupRecord = z.object({
  format: z.literal(1),
  id: z.string(),
  takenAt: z.iso.datetime(),
  occasion: z.enum(['schedule', 'request', 'recovery']),
  node: nodeName,
  /** The address that the node advertised, which is part of its state. */
  address: z.string(),
  clusterId: driverId,
  generation: z.int(),
  /** The last entry of the cluster's log that the node knew to be committed. */
  index: z.number().optional(),
  /** The ids that the cluster's nodes had then. */
  memberIds: z.array(driverId),
  size: z.int(),
});

export type Backup = z.output<typeof backupRecord>;

/** Backup ids sort by time. */
export function newBackupId(now: number, random: string): string {
  return `${new Date(now).toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-')}-${random.slice(0, 4)}`;
}

/** A backup, with the reason for it if the operator asked for "latest". */
export type ChosenBackup = Backup & { reason?: string };

/**
 * Chooses the backup with the most recent state: by generation, then log index, and only then by time. A recovery
 * archives every manager at once, and the manager that lags most may finish last.
 */
export function chooseLatest(backups: Backup[]): ChosenBackup | undefined {
  const [best, ...others] = backups.toSorted(
    (a, b) =>
      b.generation - a.generation || (b.index ?? -1) - (a.index ?? -1) || b.takenAt.localeCompare(a.takenAt),
  );
  if (!best) return undefined;
  const later = others.filter(({ takenAt }) => takenAt > best.takenAt).map(describeBackup);
  const passedOver = later.length > 0 ? ` Taken later, but behind it: ${later.slice(0, 5).join('; ')}.` : '';
  return {
    ...best,
    reason: `The latest backup, by generation and then log index, is ${describeBackup(best)}.${passedOver}`,
  };
}

function describeBackup({ id, node, generation, index }: Backup): string {
  return `${id} (${node}, generation ${generation}, index ${index ?? 'unknown'})`;
}

/**
 * The backups to delete. The newest `keep` of each occasion are kept, so scheduled backups never push out one that an
 * operator asked for. The backup with the most recent state is kept too, so a lagging manager's archive cannot push it
 * out. With `keep` at 0, all are deleted.
 */
export function expiredBackups(backups: Backup[], keep: number): Backup[] {
  const newestFirst = backups.toSorted((a, b) => b.takenAt.localeCompare(a.takenAt));
  const latest = keep > 0 ? chooseLatest(backups) : undefined;
  return backupRecord.shape.occasion.options
    .flatMap((occasion) => newestFirst.filter((each) => each.occasion === occasion).slice(keep))
    .filter(({ id }) => id !== latest?.id);
}
