import { z } from 'zod';
import { answers, auditEntry, namesIn, type AuditEntry, type AuditQuery } from '../../model/fleet/audit';
import { Damage } from '../../model/fleet/damage';
import { spanOf } from '../../model/values/moments';
import type { Page } from '../../model/views';
import { Collection, mapConcurrently, READS_AT_ONCE } from './collection';
import { mayHaveTag, tagsOf } from './key-tags';
import type { ObjectStore } from './object-store';

/** A question that few entries answer then gives a short page, and does not run into the client's deadline. */
const MOST_READ = 1000;

/** No entry is older. */
const FIRST_MONTH = Date.UTC(2026, 0);

const stored = auditEntry.extend({ format: z.literal(1) });

/**
 * The audit trail, with a folder for each month. Each entry is its own object, so servers need no lock. Its key has its
 * time and, once it is complete, tags of its actor and its subjects, so a question reads few entries that it does not need.
 */
export class AuditTrail {
  constructor(private readonly store: ObjectStore) {}

  /** For a request whose outcome is not known yet. */
  begin(id: string, entry: AuditEntry): Promise<void> {
    return this.month(entry.at).put(placeOf(id, entry), { format: 1, ...entry });
  }

  async complete(id: string, entry: AuditEntry): Promise<void> {
    await this.write(id, entry);
    await this.month(entry.at).delete(placeOf(id, entry));
  }

  write(id: string, entry: AuditEntry): Promise<void> {
    const tags = [...tagsOf([entry.token.toLowerCase()]), ...tagsOf(namesIn(entry))];
    return this.month(entry.at).put([placeOf(id, entry), ...tags].join('-'), { format: 1, ...entry });
  }

  /** The newest come first. `partOf` gives what the caller may see of an entry. */
  async page(
    query: AuditQuery,
    partOf: (entry: AuditEntry) => AuditEntry | undefined,
  ): Promise<Page<AuditEntry>> {
    const items: AuditEntry[] = [];
    let read = 0;
    let last: string | undefined;
    for await (const [place, entry] of this.candidates(query)) {
      if (items.length === query.limit || read - items.length === MOST_READ) return { items, next: last };
      const part = partOf(entry);
      if (part && answers(query, part)) items.push(part);
      last = place;
      read += 1;
    }
    return { items };
  }

  /** Returns how many entries were that old. An entry's key starts with its time, so none is read. */
  async deleteBefore(time: number): Promise<number> {
    const limit = stampOf(time);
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

  private async *candidates(query: AuditQuery): AsyncGenerator<[place: string, AuditEntry]> {
    const { from, to } = spanOf(query, Date.now());
    const end = Math.min(to, query.page === undefined ? Infinity : timeIn(query.page) + 1);
    const first = stampOf(from);
    const past = query.page ?? (end < Infinity ? stampOf(end) : 'Z');
    const mayAnswer = (name: string): boolean => {
      const tags = name.split('-').slice(2);
      return (
        tags.length === 0 ||
        (mayHaveTag(tags.slice(0, 1), query.actor) && mayHaveTag(tags.slice(1), query.subject))
      );
    };

    for (const time of monthsBack(Math.min(end, Date.now()), Math.max(from, FIRST_MONTH))) {
      const month = this.month(time);
      // An entry that is being completed has two keys for a moment, and the later one has its outcome.
      const names = new Map((await month.names()).map((name) => [name.split('-', 2).join('-'), name]));
      const unread = [...names]
        .filter(([place, name]) => place >= first && place < past && mayAnswer(name))
        .reverse();
      while (unread.length > 0) {
        const batch = await mapConcurrently(
          unread.splice(0, READS_AT_ONCE),
          async ([place, name]) =>
            [place, (await month.read(name)) ?? (await completed(month, place))] as const,
        );
        for (const [place, found] of batch)
          if (found) yield [place, found instanceof Damage ? placeholderFor(found) : auditEntry.parse(found)];
      }
    }
  }
}

/** An entry that was completed after the listing has another key by now. */
async function completed(
  month: Collection<typeof stored>,
  place: string,
): Promise<z.output<typeof stored> | Damage | undefined> {
  const name = (await month.names()).find((each) => each.startsWith(place));
  return name === undefined ? undefined : month.read(name);
}

function* monthsBack(from: number, to: number): Generator<string> {
  for (let time = new Date(from); time.getTime() >= to;) {
    yield time.toISOString();
    time = new Date(Date.UTC(time.getUTCFullYear(), time.getUTCMonth()) - 1);
  }
}

/** An entry that was left out would hide that something happened. Its key still says when. */
function placeholderFor({ key }: Damage): AuditEntry {
  const at = new Date(timeIn(key.slice(key.lastIndexOf('/') + 1))).toISOString();
  return { at, token: '(unknown)', address: '(unknown)', action: 'A damaged entry', request: key };
}

function placeOf(id: string, { at }: AuditEntry): string {
  return `${stampOf(Date.parse(at))}-${id}`;
}

function stampOf(time: number): string {
  return new Date(time).toISOString().replace(/\W/g, '');
}

function timeIn(name: string): number {
  return (
    Date.parse(name.replace(/^(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\d)(\d{3})Z.*$/, '$1-$2-$3:$4:$5.$6Z')) || 0
  );
}
