/** Changes to many entries at once. */
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { formOf, START_LENGTH } from '../../model/proxies/cache/content';
import { PACKAGE_LIFETIME } from '../../model/proxies/cache/freshness';
import { kindOf } from '../../model/proxies/cache/requests';
import type { Purged } from '../../model/proxies/jobs';
import { fileOf, isPackage, type Entry, type Store } from './store';

/** The packages stay cached, but each is revalidated with the parent when it is next asked for. */
export function requireRevalidation(store: Store, which: (entry: Entry) => boolean): void {
  for (const entry of store.all())
    if (!entry.doubted && which(entry) && isPackage(entry)) store.markForRevalidation(entry);
}

/** Entries that were stored with no look at their content may be a sign-in page or a fault. Those are dropped. */
export async function examineOldEntries(store: Store): Promise<void> {
  for (const entry of store.all().filter(({ state, form }) => state === 'whole' && form === undefined)) {
    const start = await buffer(createReadStream(fileOf(entry), { end: START_LENGTH })).catch(() => undefined);
    const form = start && formOf(entry.path, start);
    if (!form || form === 'fault' || (form === 'page' && kindOf(entry.path) !== 'other')) store.remove(entry);
    else
      store.update(entry, {
        form,
        doubted: entry.doubted === true || (form === 'wrong' && isPackage(entry)),
      });
  }
}

export function revalidateOldPackages(store: Store): void {
  requireRevalidation(store, ({ checkedAt }) => Date.now() - checkedAt > PACKAGE_LIFETIME);
}

/** A new parent may have the same packages, so they are kept for revalidation. Its other files are purged. */
export async function changeParent(store: Store): Promise<void> {
  requireRevalidation(store, () => true);
  await purge(store, (entry) => !isPackage(entry) && !entry.repositories);
}

export async function purge(store: Store, which: (entry: Entry) => boolean): Promise<Purged> {
  const matching = store.all().filter(which);
  for (const entry of matching) {
    store.remove(entry);
    // Yield, so that clients are served during a long purge.
    await setImmediate();
  }
  const whole = matching.filter(({ state }) => state === 'whole');
  return { files: whole.length, bytes: whole.reduce((sum, { version }) => sum + (version.size ?? 0), 0) };
}
