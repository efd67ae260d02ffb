import { createHash } from 'node:crypto';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';

export interface StoredObject {
  content: Readable;
  /** The size of the whole object, even if only a range was opened. */
  size: number;
  /** The mark that `versions` gives for this content. */
  version?: string;
}

/** The little that we ask of S3. There is no conditional write here: some servers ignore the condition. */
export interface ObjectStore {
  /** Where the objects are, for messages. */
  readonly location: string;
  /** Streams an object, or its bytes from `first` to `last`. Gives nothing if there is no such object. */
  open(key: string, first?: number, last?: number): Promise<StoredObject | undefined>;
  writtenAt(key: string): Promise<Date | undefined>;
  /** A caller that has the SHA-256 of a buffer gives it, and saves the store from working it out again. */
  write(key: string, content: Buffer | Readable, digest?: string): Promise<void>;
  delete(key: string): Promise<void>;
  /** Deletes what killed writers have left in a folder. A bucket does that by a lifecycle rule. */
  deleteAbandoned?(prefix: string): Promise<void>;
  /** The keys under a prefix that ends in a slash, sorted. */
  list(prefix: string): Promise<string[]>;
  /** The same keys, each with a mark that changes whenever its object does. An empty prefix gives the whole store. */
  versions(prefix: string): Promise<Map<string, string>>;
  /** A short-lived URL from which a site may fetch the object, if sites can be sent to this store. */
  presign(key: string): Promise<string | undefined>;
}

export async function readWhole(store: ObjectStore, key: string): Promise<Buffer | undefined> {
  const found = await store.open(key);
  return found && buffer(found.content);
}

export async function digestOf(content: AsyncIterable<Buffer>): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of content) hash.update(chunk);
  return hash.digest('hex');
}
