import { Mutex } from 'async-mutex';
import { buffer } from 'node:stream/consumers';
import type { z } from 'zod';
import { hasCode, messageOf } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import { mapConcurrently, type Collection } from './collection';
import type { SavedSummaries } from './saved-summaries';
import type { WatchedStore } from './watched-store';

/** A damaged object has an undefined summary. */
export type ByName<Summary> = ReadonlyMap<string, Summary | undefined>;

/** `exact` lists the folder. `recent` spares the store that for a large one, and so suits no decision that destroys. */
export type Freshness = 'exact' | 'recent';

export interface Source<Summary> {
  prefix: string;
  /** Objects that are neither read nor listed. */
  omits?: (key: string) => boolean;
  summarise: (key: string, content: AsyncIterable<Buffer>) => Promise<Summary | Damage>;
}

export interface Known<Summary> {
  version: string;
  /** The store's own version. `version` may be one that this server made up for a change, which no later listing has. */
  stored?: string;
  summary?: Summary;
  damage?: Damage;
  /** It was listed, and then not found. */
  isGone?: boolean;
}

/** A summary of each object in a folder. It asks the store what has changed, and reads only that. */
export class Listing<Summary> {
  private known: Map<string, Known<Summary>> | undefined;
  private byName: ByName<Summary> | undefined;
  private readonly reading = new Mutex();
  private readonly next: Partial<Record<Freshness, Promise<ByName<Summary>>>> = {};

  constructor(
    private readonly store: WatchedStore,
    private readonly source: Source<Summary>,
    private readonly saved?: SavedSummaries<Summary>,
  ) {}

  /** All callers that arrive during a read share the next. Otherwise a fleet that checks in at once would queue for minutes. */
  read(freshness: Freshness): Promise<ByName<Summary>> {
    return (this.next[freshness] ??= this.reading.runExclusive(async () => {
      this.next[freshness] = undefined;
      const { store, source } = this;
      const [known, versions] = await Promise.all([
        this.known ?? this.saved?.load() ?? new Map<string, Known<Summary>>(),
        freshness === 'exact' ? store.versions(source.prefix) : store.recentVersions(source.prefix),
      ]);
      await this.update((this.known = known), versions);
      return (this.byName ??= this.sorted(known));
    }));
  }

  /** One summary, with no request to the store. Gives nothing unless the folder is large and the object unchanged since `read`. */
  ifCurrent(name: string): Summary | undefined {
    const { prefix } = this.source;
    const known = this.known?.get(prefix + name);
    const version = this.store.rememberedVersion(prefix, prefix + name);
    return version !== undefined && isCurrent(known, version) ? known?.summary : undefined;
  }

  async damage(freshness: Freshness): Promise<Damage[]> {
    await this.read(freshness);
    return [...(this.known?.values() ?? [])].flatMap(({ damage }) => damage ?? []);
  }

  private async update(
    known: Map<string, Known<Summary>>,
    versions: ReadonlyMap<string, string>,
  ): Promise<void> {
    const changed: [string, string][] = [];
    versions.forEach((version, key) => {
      if (!isCurrent(known.get(key), version) && !this.source.omits?.(key)) changed.push([key, version]);
    });
    const gone = [...known.keys()].filter((key) => !versions.has(key));
    if (changed.length + gone.length === 0) return;
    this.byName = undefined;
    for (const key of gone) known.delete(key);
    await mapConcurrently(changed, async ([key, version]) => {
      const object = await this.store.open(key);
      const found = object && (await this.source.summarise(key, object.content));
      const outcome = found instanceof Damage ? { damage: found } : { summary: found, isGone: !object };
      known.set(key, {
        version,
        stored: object?.version === version ? undefined : object?.version,
        ...outcome,
      });
    });
    this.saved?.noteChanged(known);
  }

  private sorted(known: Map<string, Known<Summary>>): ByName<Summary> {
    const byName = new Map<string, Summary | undefined>();
    for (const key of [...known.keys()].sort()) {
      const { summary, isGone } = known.get(key) ?? {};
      if (!isGone) byName.set(key.slice(this.source.prefix.length), summary);
    }
    return byName;
  }
}

function isCurrent(known: Known<unknown> | undefined, version: string): boolean {
  return known?.version === version || known?.stored === version;
}

export function sourceOf<Schema extends z.ZodType, Summary>(
  records: Collection<Schema>,
  summarise: (record: z.output<Schema>) => Summary,
): Source<Summary> {
  const prefix = records.keyOf('');
  return {
    prefix,
    async summarise(key, content) {
      const record = records.parse(key.slice(prefix.length), await buffer(content));
      try {
        return record instanceof Damage ? record : summarise(record);
      } catch (error) {
        if (!hasCode(error, 'Corrupt')) throw error;
        return new Damage(key, messageOf(error));
      }
    },
  };
}
