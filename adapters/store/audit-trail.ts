import { z } from 'zod';
import { auditEntry, type AuditEntry } from '../../model/fleet/audit';
import { Damage } from '../../model/fleet/damage';
import { Collection, mapConcurrently } from './collection';
import type { ObjectStore } from './object-store';

const MONTHS_LISTED = 24;

const stored = auditEntry.extend({ format: z.literal(1) });

/** The audit log, with a folder for each month. Each entry is its own object, so servers need no lock. */
export class AuditTrail {
  constructor(private readonly store: ObjectStore) {}

  /** Writing the same id and time again replaces the entry, which is how its outcome is added. */
  write(id: string, entry: AuditEntry): Promise<void> {
    return this.month(entry.at).put(`${stampOf(entry.at)}-${id}`, { format: 1, ...entry });
  }

  async newest(limit: number): Promise<AuditEntry[]> {
    const entries: AuditEntry[] = [];
    const now = new Date();
    for (let back = 0; back < MONTHS_LISTED && entries.length < limit; back++) {
      const month = this.month(
        new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back)).toISOString(),
      );
      const names = (await month.names()).reverse().slice(0, limit - entries.length);
      for (const found of await mapConcurrently(names, (name) => month.read(name)))
        if (found) entries.push(found instanceof Damage ? placeholderFor(found) : auditEntry.parse(found));
    }
    return entries;
  }

  /** Returns how many entries were that old. An entry's key starts with its time, so none is read. */
  async deleteBefore(time: number): Promise<number> {
    const limit = stampOf(new Date(time).toISOString());
    const old = (await this.store.list('audit/')).filter(
      (key) => key.slice(key.lastIndexOf('/') + 1) < limit,
    );
    await mapConcurrently(old, (key) => this.store.delete(key));
    return old.length;
  }

  month(time: string): Collection<typeof stored> {
    return new Collection(this.store, `audit/${time.slice(0, 7)}`, stored, {
      harmless: 'The audit trail shows the gap.',
    });
  }
}

/** An entry that was left out would hide that something happened. Its key still says when. */
function placeholderFor({ key }: Damage): AuditEntry {
  const time = key.replace(/^.*\/(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\d)(\d{3})Z.*$/, '$1-$2-$3:$4:$5.$6Z');
  const at = auditEntry.shape.at.catch(new Date(0).toISOString()).parse(time);
  return { at, token: '(unknown)', address: '(unknown)', action: 'A damaged entry', request: key };
}

function stampOf(time: string): string {
  return time.replace(/\W/g, '');
}
