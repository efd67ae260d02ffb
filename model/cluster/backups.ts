import { z } from 'zod';
import { nodeName } from '../names';
import { Broken, typedText } from '../parse';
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
  /** The ids that the cluster's nodes had then. */
  memberIds: z.array(driverId),
  size: z.int(),
});

export type Backup = z.output<typeof backupRecord>;

/** They sort by time. */
export function newBackupId(now: number, random: string): string {
  return `${new Date(now).toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-')}-${random.slice(0, 4)}`;
}

/** Each occasion keeps its own newest, so a schedule never pushes out a backup that somebody made on purpose. */
export function expiredBackups(backups: Backup[], keep: number): Backup[] {
  const newestFirst = backups.toSorted((a, b) => b.takenAt.localeCompare(a.takenAt));
  return backupRecord.shape.occasion.options.flatMap((occasion) =>
    newestFirst.filter((each) => each.occasion === occasion).slice(keep),
  );
}
