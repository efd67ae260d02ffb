/** Changes to many entries at once. */
import { setImmediate } from 'node:timers/promises';
import { PACKAGE_LIFETIME } from '../../model/proxies/cache/freshness';
import type { Purged } from '../../model/proxies/jobs';
import { isPackage, type Entry, type Store } from './store';

/** Each is kept, and checked with the parent when it is next asked for. */
export function doubtPackages(store: Store, which: (entry: Entry) => boolean): void {
  for (const entry of store.all()) if (!entry.doubted && which(entry) && isPackage(entry)) store.doubt(entry);
}

export function doubtOldPackages(store: Store): void {
  doubtPackages(store, ({ checkedAt }) => Date.now() - checkedAt > PACKAGE_LIFETIME);
}

/** A new parent may have the same packages, but the old one's word counts for nothing. */
export async function changeParent(store: Store): Promise<void> {
  doubtPackages(store, () => true);
  await purge(store, (entry) => !isPackage(entry));
}

export async function purge(store: Store, which: (entry: Entry) => boolean): Promise<Purged> {
  const doomed = store.all().filter(which);
  for (const entry of doomed) {
    store.remove(entry);
    // Clients are served meanwhile.
    await setImmediate();
  }
  const whole = doomed.filter(({ state }) => state === 'whole');
  return { files: whole.length, bytes: whole.reduce((sum, { version }) => sum + (version.size ?? 0), 0) };
}
