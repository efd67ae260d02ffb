/**
 * If the link drops just after a repository is republished, the cache may have a mix of old and new metadata. So while
 * the parent is unreachable, a file is served only if it matches the index that clients get.
 */
import { readFile } from 'node:fs/promises';
import { digestOfFile } from '../../adapters/pki/digest';
import { indexesAbove, indexLists, indexSignedBy } from '../../model/proxies/cache/repositories';
import { fileOf, type Entry, type Store } from './store';

/** Reading and hashing are done once for each pair of a file and an index, whatever the number of clients. */
const findings = new WeakMap<Entry, Map<string, Promise<boolean | undefined>>>();

export async function matchesItsIndex(store: Store, entry: Entry): Promise<boolean> {
  const signed = indexSignedBy(entry.path);
  if (signed !== undefined) return entry.checkedAt >= (store.get(signed)?.changedAt ?? 0);

  const indexes = indexesAbove(entry.path)
    .map((path) => store.get(path))
    .filter((index): index is Entry => index?.state === 'whole')
    .sort((a, b) => b.checkedAt - a.checkedAt);
  const known = findings.get(entry) ?? new Map<string, Promise<boolean | undefined>>();
  findings.set(entry, known);
  for (const index of indexes) {
    if (!known.has(index.id)) known.set(index.id, compare(entry, index));
    const finding = await known.get(index.id);
    if (finding !== undefined) return finding;
  }
  return true;
}

/** Gives nothing if the index does not list the file. */
async function compare(entry: Entry, index: Entry): Promise<boolean | undefined> {
  const text = await readFile(fileOf(index), 'utf8');
  if (!indexLists(index.path, text, entry.path)) return undefined;
  for (const algorithm of ['sha256', 'sha512', 'sha384', 'sha1', 'md5']) {
    if (text.includes(await digestOfFile(algorithm, fileOf(entry)))) return true;
  }
  return false;
}
