/** What the store records about its own backups. */
import { z } from 'zod';
import { scheduleNote } from '../../model/fleet/server-backups';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

export const backupNote = z.object({ format: z.literal(1), at: z.iso.datetime() });

/** Its one record is "last". */
export function backupNotesIn(store: ObjectStore): Collection<typeof backupNote> {
  return new Collection(store, 'backups', backupNote, { disposable: true });
}

/** Its one record is "schedule". */
export function scheduleNotesIn(store: ObjectStore): Collection<typeof scheduleNote> {
  return new Collection(store, 'backups', scheduleNote, { disposable: true });
}
