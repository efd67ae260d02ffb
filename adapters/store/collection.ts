import type { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { parseDocument } from '../../model/parse';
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

  async all(): Promise<z.output<Schema>[]> {
    const names = await this.names();
    const records: z.output<Schema>[] = [];
    while (names.length > 0) {
      const batch = await Promise.all(names.splice(0, READS_AT_ONCE).map((name) => this.get(name)));
      for (const record of batch) if (record !== undefined) records.push(record);
    }
    return records;
  }

  private keyOf(name: string): string {
    return `${this.folder}/${name}`;
  }
}
