/** The backups that the server takes of itself on a schedule: their names, and which of them to keep. */
import { z } from 'zod';

export const scheduleNote = z.object({
  format: z.literal(1),
  /** When the Schedule was set up. No backup is overdue before an interval has passed since. */
  since: z.iso.datetime(),
  lastSuccess: z.object({ at: z.iso.datetime(), file: z.string() }).optional(),
  /** Absent once a later backup has succeeded. */
  lastFailure: z.object({ at: z.iso.datetime(), reason: z.string() }).optional(),
  /** The newest backup in which no record was damaged. */
  lastSound: z.string().optional(),
});

export type ScheduleNote = z.output<typeof scheduleNote>;

/** `every` is in milliseconds. */
export type BackupFacts = Pick<ScheduleNote, 'since' | 'lastSuccess' | 'lastFailure'> & { every: number };

export const provedBackup = z.object({
  file: z.string().describe('Its name within the destination'),
  destination: z.string(),
  takenAt: z.iso.datetime(),
  objects: z.int(),
  bytes: z.int(),
  warnings: z.array(z.string()),
});

export type ProvedBackup = z.output<typeof provedBackup>;

/** Each fleet has a folder of its own, so that several can share a destination. */
export function backupFolderOf(fleet: string): string {
  return `beachhead-${fleet}/`;
}

/** Names sort by time. */
export function backupFileOf(fleet: string, time: number): string {
  return `${backupFolderOf(fleet)}${new Date(time).toISOString().replace(/[-:.]/g, '')}.backup`;
}

/**
 * The files to delete, now that `proved` is known to restore. A file with a later name may still be on its way, so it is
 * neither counted nor deleted. `lastSound` is kept beyond the count, or a record that stays damaged for long enough
 * would lose its last sound copy. If there is none, the oldest has the best chance of holding one.
 */
export function expiredServerBackups(
  files: string[],
  { proved, keep, lastSound }: { proved: string; keep: number; lastSound: string | undefined },
): string[] {
  const folder = proved.slice(0, proved.lastIndexOf('/') + 1);
  const ours = files
    .filter((file) => file.startsWith(folder) && /^\d{8}T\d{9}Z\.backup$/.test(file.slice(folder.length)))
    .sort();
  if (!ours.includes(proved)) return [];
  const spared = lastSound !== undefined && ours.includes(lastSound) ? lastSound : ours[0];
  return ours
    .filter((file) => file <= proved)
    .slice(0, -keep)
    .filter((file) => file !== spared);
}
