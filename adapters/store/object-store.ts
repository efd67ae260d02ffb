import type { Readable } from 'node:stream';

/** The little that we ask of S3. There is no conditional write here: some servers ignore the condition. */
export interface ObjectStore {
  /** Where the objects are, for messages. */
  readonly location: string;
  /** Streams an object from a byte offset, or gives nothing if there is no such object. */
  read(key: string, offset?: number): Promise<Readable | undefined>;
  write(key: string, content: Buffer | Readable): Promise<void>;
  delete(key: string): Promise<void>;
  /** The keys under a prefix that ends in a slash, sorted. */
  list(prefix: string): Promise<string[]>;
  /** A short-lived URL from which a site may fetch the object, if sites can be sent to this store. */
  presign(key: string): Promise<string | undefined>;
}
