import pMap from 'p-map';
import type { z } from 'zod';
import { parseJson } from '../../model/values/parse';
import { readWhole, type ObjectStore } from './object-store';

export const READS_AT_ONCE = 32;

/**
 * JSON records of one kind, each under `<folder>/<name>`. Keys have no ".json", because with a long FQDN that would
 * exceed the limit on a file name's length.
 */
export class Collection<Schema extends z.ZodType> {
  constructor(
    private readonly store: ObjectStore,
    private readonly folder: string,
    private readonly schema: Schema,
  ) {}

  async get(name: string): Promise<z.output<Schema> | undefined> {
    const key = this.keyOf(name);
    const json = (await readWhole(this.store, key))?.toString();
    return json === undefined
      ? undefined
      : parseJson(this.schema, json, `the record ${key}`, 'Restore it from a backup.');
  }

  put(name: string, record: z.output<Schema>): Promise<void> {
    return this.store.write(this.keyOf(name), Buffer.from(`${JSON.stringify(record, null, 2)}\n`));
  }

  delete(name: string): Promise<void> {
    return this.store.delete(this.keyOf(name));
  }

  async names(): Promise<string[]> {
    return (await this.store.list(this.keyOf(''))).map((key) => key.slice(this.keyOf('').length));
  }

  async versions(): Promise<Map<string, string>> {
    const found = await this.store.versions(this.keyOf(''));
    return new Map([...found].map(([key, version]) => [key.slice(this.keyOf('').length), version]));
  }

  async all(): Promise<z.output<Schema>[]> {
    return (await mapConcurrently(await this.names(), (name) => this.get(name))).filter(
      (each) => each !== undefined,
    );
  }

  private keyOf(name: string): string {
    return `${this.folder}/${name}`;
  }
}

/** Maps a few items at a time, for work that reads the store. */
export function mapConcurrently<Item, Value>(
  items: Item[],
  work: (item: Item) => Promise<Value>,
): Promise<Value[]> {
  return pMap(items, (item) => work(item), { concurrency: READS_AT_ONCE });
}
