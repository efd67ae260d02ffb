import { LRUCache } from 'lru-cache';
import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { ObjectStore, StoredObject } from './object-store';

/** As many keys as S3 gives in one reply. A folder with more is large. */
export const KEYS_PER_PAGE = 1000;

/** How long a change to a large folder may go unseen, if no server has made it. */
export const RELIST_AFTER = 10 * MINUTE;

export const TELL_PEERS_FOR = 15 * SECOND;

type Versions = Map<string, string>;

/** A store that knows which keys have changed lately, so that a large folder need not be listed for every question. */
export class WatchedStore implements ObjectStore {
  readonly location: string;
  private readonly id = randomUUID();
  private serial = 0;
  private readonly own = new LRUCache<string, number>({ max: 20_000, ttl: TELL_PEERS_FOR });
  private readonly large = new LRUCache<string, Versions>({ max: 100, ttl: RELIST_AFTER });
  /** For each listing under way, the changes that it may lack. */
  private readonly missed = new Set<Versions>();

  constructor(private readonly store: ObjectStore) {
    this.location = store.location;
  }

  /** Like `versions`, but a large folder is answered from memory, and may still name a key that has been deleted. */
  async recentVersions(prefix: string): Promise<ReadonlyMap<string, string>> {
    const known = this.large.get(prefix);
    if (known) return known;
    const missed: Versions = new Map();
    this.missed.add(missed);
    try {
      const versions = await this.store.versions(prefix);
      for (const [key, version] of missed) if (key.startsWith(prefix)) versions.set(key, version);
      if (versions.size > KEYS_PER_PAGE) this.large.set(prefix, versions);
      return versions;
    } finally {
      this.missed.delete(missed);
    }
  }

  /** What `recentVersions` would say of a key, if it would not have to ask the store. */
  rememberedVersion(prefix: string, key: string): string | undefined {
    return this.large.get(prefix)?.get(key);
  }

  /** The keys that this server has just written or deleted, the newest first, each with a number that differs for each change. */
  ownChanges(): [string, number][] {
    return [...this.own];
  }

  noteChange(key: string): void {
    const version = `${this.id} ${++this.serial}`;
    for (const [prefix, versions] of this.large) if (key.startsWith(prefix)) versions.set(key, version);
    for (const missed of this.missed) missed.set(key, version);
  }

  /** For when some of the peers' changes may have been missed. */
  forgetFolders(): void {
    this.large.clear();
  }

  write(key: string, content: Buffer | Readable, digest?: string): Promise<void> {
    return this.store.write(key, content, digest).finally(this.noteOwn.bind(this, key));
  }

  delete(key: string): Promise<void> {
    return this.store.delete(key).finally(this.noteOwn.bind(this, key));
  }

  open(key: string, first?: number, last?: number): Promise<StoredObject | undefined> {
    return this.store.open(key, first, last);
  }

  writtenAt(key: string): Promise<Date | undefined> {
    return this.store.writtenAt(key);
  }

  async deleteAbandoned(prefix: string): Promise<void> {
    await this.store.deleteAbandoned?.(prefix);
  }

  list(prefix: string): Promise<string[]> {
    return this.store.list(prefix);
  }

  versions(prefix: string): Promise<Map<string, string>> {
    return this.store.versions(prefix);
  }

  presign(key: string): Promise<string | undefined> {
    return this.store.presign(key);
  }

  /** Also after a failure, since the store may have made the change and lost its reply. */
  private noteOwn(key: string): void {
    this.noteChange(key);
    this.own.set(key, this.serial);
  }
}
