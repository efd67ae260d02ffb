import pMap from 'p-map';
import type { z } from 'zod';
import { messageOf } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import { parseJson } from '../../model/values/parse';
import { readWhole, type ObjectStore } from './object-store';

export const READS_AT_ONCE = 32;

const DISPOSABLE = 'The server does without it, and will replace or delete it.';

/** Throws for damage that the schema cannot see, such as a PEM that does not parse. */
export type Check<Value> = (record: Value, name: string) => void;

export interface RecordRules<Value> {
  check?: Check<Value>;
  /** The server can do without such a record, as with a site's last report. A damaged one then counts as missing. */
  disposable?: boolean;
  /** Why damage needs no operator, for a record that is not disposable. */
  harmless?: string;
}

/**
 * JSON records of one kind, each under `<folder>/<name>`. Keys have no ".json", because with a long FQDN that would
 * exceed the limit on a file name's length.
 */
export class Collection<Schema extends z.ZodType> {
  constructor(
    private readonly store: ObjectStore,
    readonly folder: string,
    private readonly schema: Schema,
    readonly rules: RecordRules<z.output<Schema>> = {},
  ) {}

  /** Throws the damage of a record that is not disposable, so that nobody takes it for a missing one. */
  async get(name: string): Promise<z.output<Schema> | undefined> {
    const found = await this.read(name);
    if (!(found instanceof Damage)) return found;
    if (this.rules.disposable) return undefined;
    throw found;
  }

  /** For a caller that replaces the record, or can safely do without it. */
  async getIfSound(name: string): Promise<z.output<Schema> | undefined> {
    const found = await this.read(name);
    return found instanceof Damage ? undefined : found;
  }

  async read(name: string): Promise<z.output<Schema> | Damage | undefined> {
    const content = await readWhole(this.store, this.keyOf(name));
    return content && this.parse(name, content);
  }

  /** A damaged record counts. */
  async has(name: string): Promise<boolean> {
    return (await this.store.writtenAt(this.keyOf(name))) !== undefined;
  }

  parse(name: string, content: Buffer, furtherCheck?: Check<z.output<Schema>>): z.output<Schema> | Damage {
    const key = this.keyOf(name);
    const { check, disposable, harmless = disposable ? DISPOSABLE : undefined } = this.rules;
    let record: z.output<Schema> | undefined;
    try {
      record = parseJson(this.schema, String(content), `the record ${key}`);
      check?.(record, name);
      furtherCheck?.(record, name);
      return record;
    } catch (error) {
      const preamble = record === undefined ? '' : `Cannot use the record ${key}: `;
      return new Damage(key, preamble + messageOf(error), harmless);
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

  /** Fails if one is damaged. That suits only a caller that must not act on a part: others use `survey`. */
  async all(): Promise<z.output<Schema>[]> {
    const { records, damaged } = await this.survey();
    if (damaged[0] && !this.rules.disposable) throw damaged[0];
    return records;
  }

  async survey(): Promise<{ records: z.output<Schema>[]; damaged: Damage[] }> {
    const records: z.output<Schema>[] = [];
    const damaged: Damage[] = [];
    for (const found of await mapConcurrently(await this.names(), (name) => this.read(name))) {
      if (found instanceof Damage) damaged.push(found);
      else if (found !== undefined) records.push(found);
    }
    return { records, damaged };
  }

  keyOf(name: string): string {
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
