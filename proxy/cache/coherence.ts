/**
 * If the link drops just after a repository is republished, the cache may have a mix of old and new metadata. So while
 * the parent is unreachable, a file is served only if it matches the index that clients get.
 */
import { indexSignedBy } from '../../model/proxies/cache/repositories';
import { matches, type Checksums } from './checksums';
import type { Entry, Store } from './store';

export async function matchesItsIndex(store: Store, checksums: Checksums, entry: Entry): Promise<boolean> {
  const signed = indexSignedBy(entry.path);
  if (signed !== undefined) return entry.checkedAt >= (store.get(signed)?.changedAt ?? 0);
  const statement = await checksums.statementOn(entry.path);
  return !statement || matches(entry, statement);
}
