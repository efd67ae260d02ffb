/** Changes to many entries at once. */
import { PACKAGE_LIFETIME } from '../../model/freshness';
import type { Purged } from '../../model/proxy-jobs';
import { kindOf } from '../../model/requests';
import type { Entry, Store } from './store';

/** Each is kept, and checked with the parent when it is next asked for. */
export function doubtPackages(store: Store, which: (entry: Entry) => boolean): void {
  for (const entry of store.all()) {
    const trusted = entry.state === 'whole' && !entry.doubted && kindOf(entry.path) === 'package';
    if (trusted && which(entry)) store.update(entry, { doubted: true });
  }
}

export function doubtOldPackages(store: Store): void {
  doubtPackages(store, ({ checkedAt }) => Date.now() - checkedAt > PACKAGE_LIFETIME);
}

/** A new parent may have the same packages, but the old one's word counts for nothing. */
export function changeParent(store: Store): void {
  purge(store, ({ path, state }) => state !== 'whole' || kindOf(path) !== 'package');
  doubtPackages(store, () => true);
}

export function purge(store: Store, which: (entry: Entry) => boolean): Purged {
  const doomed = store.all().filter(which);
  for (const entry of doomed) store.remove(entry);
  const whole = doomed.filter(({ state }) => state === 'whole');
  return { files: whole.length, bytes: whole.reduce((sum, { version }) => sum + (version.size ?? 0), 0) };
}
