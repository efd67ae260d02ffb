import { randomUUID } from 'node:crypto';
import { statSync, type Stats } from 'node:fs';
import { mkdir, open, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { decodeText } from '../../model/values/decoding';

export const PARTIAL_SUFFIX = '.partial~';

/** Replaces a private file in one step. A power cut leaves the old content or the new, never a part. */
export async function writeAtomically(path: string, content: string | Buffer | Readable): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  const partial = join(dirname(path), randomUUID() + PARTIAL_SUFFIX);
  try {
    await writeFile(partial, content, { mode: 0o600, flush: true });
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true });
    throw error;
  }
  const directory = await open(dirname(path));
  await directory.sync().finally(() => directory.close());
}

export async function unlessMissing<Value>(reading: Promise<Value>): Promise<Value | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return undefined;
    throw error;
  }
}

/** A stamp that changes whenever one of the files does. It takes only a stat of each. */
export function stampOf(paths: string[]): string {
  const stats = paths.map((path) => statSync(path, { throwIfNoEntry: false }));
  return stats.map((each) => each && stampIn(each)).join();
}

export function stampIn({ ino, ctimeMs }: Stats): string {
  return `${ino}@${ctimeMs}`;
}

/** Reads a file that a person named in `field`. */
export async function readNamedFile(field: string, path: string): Promise<Buffer> {
  try {
    return await readFile(path);
  } catch (error) {
    throw new BeachheadError('InvalidInput', `${field}: cannot read ${path} (${messageOf(error)})`);
  }
}

/** Where downloaded programs and built images are kept. */
export function cacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'beachhead');
}

export async function readNamedText(field: string, path: string): Promise<string> {
  return decodeText(await readNamedFile(field, path), field);
}
