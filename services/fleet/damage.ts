import { Mutex } from 'async-mutex';
import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { objectKindsOf, type ObjectKind } from '../../adapters/store/object-kinds';
import type { Damage } from '../../model/fleet/damage';

type Examined = Map<string, { version: string | undefined; damage: Damage | undefined }>;

/**
 * Finds the store's damaged objects. It reads again only those that have changed, so keep one instance. It leaves out
 * large objects and the audit trail's earlier months, which a scheduled backup examines.
 */
export class DamageFinder {
  private readonly kinds: ObjectKind[];
  private readonly known = new Map<ObjectKind, Examined>();
  private readonly reading = new Mutex();

  /** `others` are kinds of record that `fleet` does not have. */
  constructor(
    private readonly fleet: Fleet,
    others: ObjectKind[] = [],
  ) {
    this.kinds = [...objectKindsOf(fleet), ...others].filter(({ large }) => !large);
  }

  /** Sorted by key. */
  find(wanted: (kind: ObjectKind) => boolean = () => true): Promise<Damage[]> {
    return this.reading.runExclusive(async () => {
      const found = await Promise.all(this.kinds.filter(wanted).map((kind) => this.findOf(kind)));
      return found.flat().sort((a, b) => (a.key < b.key ? -1 : 1));
    });
  }

  private async findOf(kind: ObjectKind): Promise<Damage[]> {
    const before = this.known.get(kind);
    const examined: Examined = new Map();
    await mapConcurrently([...(await this.versionsOf(kind))], async ([key, version]) => {
      const last = before?.get(key);
      if (version !== undefined && last?.version === version) return examined.set(key, last);
      const found = await this.fleet.store.open(key);
      return examined.set(key, { version, damage: found && (await kind.examine(key, found.content)) });
    });
    this.known.set(kind, examined);
    return [...examined.values()].flatMap(({ damage }) => damage ?? []);
  }

  /** A kind that is one key has no folder to list, and so no version. */
  private async versionsOf({ prefix }: ObjectKind): Promise<Map<string, string | undefined>> {
    if (!prefix.endsWith('/')) return new Map([[prefix, undefined]]);
    const { store, audit } = this.fleet;
    return store.versions(prefix === 'audit/' ? audit.month(new Date().toISOString()).keyOf('') : prefix);
  }
}
