import type { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { parseDocument } from '../../model/values/parse';
import { readWhole, type ObjectStore } from './object-store';

export const READS_AT_ONCE = 32;

/** JSON records of one kind, each under `<folder>/<name>`. A suffix would overflow a long FQDN's file name. */
export class Collection<Schema extends z.ZodType> {
  constructor(
    private readonly store: ObjectStore,
    private readonly folder: string,
    private readonly schema: Schema,
  ) {}

  async get(name: string): Promise<z.output<Schema> | undefined> {
    const key = this.keyOf(name);
    const json = (await readWhole(this.store, key))?.toString();
    if (json === undefined) return undefined;
    try {
      return parseDocument(this.schema, JSON.parse(json), `the record ${key}`);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw new BeachheadError('Corrupt', `The record ${key} is not JSON. Restore it from a backup.`);
    }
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
    return (await inBatches(await this.names(), (name) => this.get(name))).filter(
      (each) => each !== undefined,
    );
  }

  private keyOf(name: string): string {
    return `${this.folder}/${name}`;
  }
}

/** Maps a few items at a time, for work that reads the store. */
export async function inBatches<Item, Value>(
  items: Item[],
  work: (item: Item) => Promise<Value>,
): Promise<Value[]> {
  const values: Value[] = [];
  for (let start = 0; start < items.length; start += READS_AT_ONCE)
    values.push(...(await Promise.all(items.slice(start, start + READS_AT_ONCE).map(work))));
  return values;
}
