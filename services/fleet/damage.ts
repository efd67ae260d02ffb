import type { Fleet } from '../../adapters/store/fleet';
import type { Freshness } from '../../adapters/store/listing';
import { objectKindsOf, type ObjectKind } from '../../adapters/store/object-kinds';
import type { Damage } from '../../model/fleet/damage';

/**
 * Finds the store's damaged objects, and reads again only those that have changed. It leaves out large objects and the
 * audit trail's earlier months, which a scheduled backup examines.
 */
export class DamageFinder {
  private readonly kinds: ObjectKind[];

  /** `others` are kinds of record that `fleet` does not have. */
  constructor(
    private readonly fleet: Fleet,
    others: ObjectKind[] = [],
  ) {
    this.kinds = [...objectKindsOf(fleet), ...others].filter(({ large }) => !large);
  }

  /** Sorted by key. */
  async find(freshness: Freshness, wanted: (kind: ObjectKind) => boolean = () => true): Promise<Damage[]> {
    const found = await Promise.all(this.kinds.filter(wanted).map((kind) => this.findOf(kind, freshness)));
    return found.flat().sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  private async findOf(kind: ObjectKind, freshness: Freshness): Promise<Damage[]> {
    const { store, audit, listings } = this.fleet;
    if (!kind.prefix.endsWith('/')) {
      const object = await store.open(kind.prefix);
      const damage = object && (await kind.examine(kind.prefix, object.content));
      return damage ? [damage] : [];
    }
    const prefix = kind.prefix === 'audit/' ? audit.month(new Date().toISOString()).keyOf('') : kind.prefix;
    return listings
      .of('damage', { prefix, summarise: kind.examine.bind(kind) }, kind.prefix)
      .damage(freshness);
  }
}
