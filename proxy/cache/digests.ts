import { digestOfFile } from '../../adapters/pki/digest';
import { fileOf, type Entry } from './store';

const digests = new WeakMap<Entry, Map<string, Promise<string | undefined>>>();

/** Each complete object is hashed once, whatever the number of clients. Gives nothing if it was evicted meanwhile. */
export function digestOf(entry: Entry, algorithm: string): Promise<string | undefined> {
  const known = digests.get(entry) ?? new Map<string, Promise<string | undefined>>();
  const digest = known.get(algorithm) ?? digestOfFile(algorithm, fileOf(entry)).catch(() => undefined);
  digests.set(entry, known.set(algorithm, digest));
  return digest;
}
