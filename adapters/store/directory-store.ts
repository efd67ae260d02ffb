import { open, readdir, rm, stat } from 'node:fs/promises';
import { join, relative } from 'node:path';
import type { Readable } from 'node:stream';
import { HOUR } from '../../model/values/quantities';
import { PARTIAL_SUFFIX, stampIn, stampOf, unlessMissing, writeAtomically } from '../system/files';
import type { ObjectStore, StoredObject } from './object-store';

/** The embedded default: each object is a file, under the key that it would have in a bucket. */
export class DirectoryStore implements ObjectStore {
  constructor(readonly location: string) {}

  async open(key: string, start = 0, end?: number): Promise<StoredObject | undefined> {
    const file = await unlessMissing(open(this.pathOf(key)));
    if (!file) return undefined;
    const stats = await file.stat();
    return { size: stats.size, version: stampIn(stats), content: file.createReadStream({ start, end }) };
  }

  async writtenAt(key: string): Promise<Date | undefined> {
    return (await unlessMissing(stat(this.pathOf(key))))?.mtime;
  }

  write(key: string, content: Buffer | Readable): Promise<void> {
    return writeAtomically(this.pathOf(key), content);
  }

  delete(key: string): Promise<void> {
    return rm(this.pathOf(key), { force: true });
  }

  async deleteAbandoned(prefix: string): Promise<void> {
    for (const name of await readdir(this.pathOf(prefix))) {
      const writtenAt = name.endsWith(PARTIAL_SUFFIX) ? await this.writtenAt(prefix + name) : undefined;
      if (writtenAt && Date.now() - writtenAt.getTime() > HOUR) await this.delete(prefix + name);
    }
  }

  async list(prefix: string): Promise<string[]> {
    const entries = await unlessMissing(
      readdir(this.pathOf(prefix), { recursive: true, withFileTypes: true }),
    );
    return (entries ?? [])
      .filter((entry) => entry.isFile() && !entry.name.endsWith(PARTIAL_SUFFIX))
      .map((entry) => relative(this.location, join(entry.parentPath, entry.name)))
      .sort();
  }

  async versions(prefix: string): Promise<Map<string, string>> {
    return new Map((await this.list(prefix)).map((key) => [key, stampOf([this.pathOf(key)])]));
  }

  presign(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  private pathOf(key: string): string {
    if (key.split('/').includes('..')) throw new Error(`The key ${key} would leave the store.`);
    return join(this.location, key);
  }
}
