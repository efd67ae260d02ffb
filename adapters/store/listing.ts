import { Mutex } from 'async-mutex';
import type { z } from 'zod';
import { hasCode } from '../../model/errors';
import { mapConcurrently, type Collection } from './collection';

/** A summary of each record of a collection. It asks the store what has changed, and reads only that. */
export class Listing<Schema extends z.ZodType, Summary> {
  private readonly known = new Map<string, { version: string; summary: Summary | undefined }>();
  private readonly reading = new Mutex();
  private next: Promise<ReadonlyMap<string, Summary | undefined>> | undefined;

  constructor(
    private readonly records: Collection<Schema>,
    private readonly summarise: (record: z.output<Schema>) => Summary,
  ) {}

  /**
   * A corrupt record gets an undefined summary, and does not fail the listing. All callers that arrive during a read
   * share the next read. Otherwise a fleet that checks in at once would queue for minutes.
   */
  read(): Promise<ReadonlyMap<string, Summary | undefined>> {
    return (this.next ??= this.reading.runExclusive(async () => {
      this.next = undefined;
      const versions = await this.records.versions();
      const changed = [...versions].filter(([name, version]) => this.known.get(name)?.version !== version);
      await mapConcurrently(changed, async ([name, version]) => {
        try {
          const record = await this.records.get(name);
          if (record === undefined) versions.delete(name);
          else this.known.set(name, { version, summary: this.summarise(record) });
        } catch (error) {
          if (!hasCode(error, 'Corrupt')) throw error;
          this.known.set(name, { version, summary: undefined });
        }
      });
      for (const name of this.known.keys()) if (!versions.has(name)) this.known.delete(name);
      return new Map([...versions.keys()].sort().map((name) => [name, this.known.get(name)?.summary]));
    }));
  }
}
