import { LRUCache } from 'lru-cache';
import { SECOND } from '../../model/values/quantities';

/** How long a server may go on with what it has read, after another server has changed it. */
export const FRESH_FOR = 2 * SECOND;

/** Caches a read of the store that every request needs. It returns the same promise until `FRESH_FOR` has passed. */
export class Recent<Value> {
  private readonly cache: LRUCache<'value', Promise<Value>>;

  constructor(read: () => Promise<Value>) {
    this.cache = new LRUCache({ max: 1, ttl: FRESH_FOR, memoMethod: read });
  }

  get(): Promise<Value> {
    return this.cache.memo('value');
  }

  refresh(): void {
    this.cache.clear();
  }
}
