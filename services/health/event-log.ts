import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { Collection, mapConcurrently, READS_AT_ONCE } from '../../adapters/store/collection';
import { mayHaveTag, tagsOf } from '../../adapters/store/key-tags';
import type { ObjectStore } from '../../adapters/store/object-store';
import { healthEvent, type EventsQuery, type HealthEvent } from '../../model/health/events';
import { DAY, millisecondsOf } from '../../model/values/quantities';

const FOLDER = 'events';

/** For a longer span, one listing of everything costs less than one for each day. */
const DAYS_LISTED_SINGLY = 31;

const batch = z.object({ format: z.literal(1), events: z.array(healthEvent) });

/**
 * Events are stored in batches, so that a thousand sites that fail together cost one write. A batch's key has the time
 * of its newest event and a short digest of each name in it, so that a query reads few that it does not need.
 */
export class EventLog {
  readonly batches: Collection<typeof batch>;

  constructor(private readonly store: ObjectStore) {
    this.batches = new Collection(store, FOLDER, batch, { disposable: true });
  }

  async add(events: HealthEvent[]): Promise<void> {
    const newest = events
      .map(({ at }) => at)
      .sort()
      .at(-1);
    if (newest === undefined) return;
    const tags = tagsOf([...new Set(events.map(({ name }) => name))]);
    const name = [stampOf(newest), randomBytes(4).toString('hex'), ...tags].join('-');
    await this.batches.put(name, { format: 1, events });
  }

  async newest(
    { name, since, limit }: EventsQuery,
    isShown: (event: HealthEvent) => boolean = () => true,
  ): Promise<HealthEvent[]> {
    const from = new Date(Math.max(0, Date.now() - millisecondsOf(since))).toISOString();
    const unread = (await this.namesSince(from)).filter((key) => mayHaveTag(key.split('-'), name)).reverse();
    let found: HealthEvent[] = [];
    // Go on while an unread batch may hold an event that is newer than the oldest of those wanted.
    while ((unread[0] ?? '') >= stampOf(found[limit - 1]?.at ?? from)) {
      const read = await mapConcurrently(
        unread.splice(0, READS_AT_ONCE),
        async (key) => (await this.batches.get(key))?.events ?? [],
      );
      found = [
        ...found,
        ...read
          .flat()
          .filter((each) => each.at >= from && (name ?? each.name) === each.name && isShown(each)),
      ]
        .sort((a, b) => b.at.localeCompare(a.at))
        .slice(0, limit);
    }
    return found;
  }

  /** Returns how many batches were that old. */
  async deleteBefore(time: number): Promise<number> {
    const limit = stampOf(new Date(time).toISOString());
    const old = (await this.batches.names()).filter((name) => name < limit);
    await mapConcurrently(old, (name) => this.batches.delete(name));
    return old.length;
  }

  private async namesSince(from: string): Promise<string[]> {
    const count = Math.floor(Date.now() / DAY) - Math.floor(Date.parse(from) / DAY) + 1;
    if (count > DAYS_LISTED_SINGLY) return this.batches.names();
    const days = Array.from({ length: count }, (_, index) => new Date(Date.parse(from) + index * DAY));
    const keys = await mapConcurrently(days, (day) =>
      this.store.list(`${FOLDER}/${day.toISOString().slice(0, 10)}/`),
    );
    return keys.flat().map((key) => key.slice(FOLDER.length + 1));
  }
}

/** Such as "2026-03-01/174500123". */
function stampOf(time: string): string {
  return `${time.slice(0, 10)}/${time.slice(11).replace(/\D/g, '')}`;
}
