import { posix } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip, gzipSync } from 'node:zlib';
import { extract, pack } from 'tar-stream';
import { BeachheadError, messageOf } from '../../model/errors';
import { MAX_BYTES, MAX_TARBALL_ENTRIES } from '../../model/limits';
import { quoted } from '../../model/values/text';
import { capped, tooLarge } from '../system/streams';

export interface PackedFile {
  name: string;
  mode: number;
  content: string | Buffer;
}

export interface TarEntry {
  name: string;
  type: string;
  mode: number;
  size: number;
  /** Reading is optional: content that the visitor leaves unread is skipped. */
  read: () => Promise<Buffer>;
  content: AsyncIterable<Buffer>;
}

/** The same files always give the same bytes, so a step that runs twice makes one tarball. */
export function packTar(files: PackedFile[]): Promise<Buffer> {
  const tar = pack();
  for (const { name, mode, content } of files) tar.entry({ name, mode, mtime: new Date(1000) }, content);
  tar.finalize();
  return buffer(tar as AsyncIterable<Buffer>);
}

export interface StreamedFile {
  name: string;
  size: number;
  content: Buffer | AsyncIterable<Buffer>;
}

/** Packs files that need not fit in memory. A failure reaches whoever reads the stream. */
export function streamTar(files: Iterable<StreamedFile> | AsyncIterable<StreamedFile>): Readable {
  const tar = pack();
  const packing = async (): Promise<void> => {
    for await (const { name, size, content } of files)
      await pipeline(
        Buffer.isBuffer(content) ? [content] : content,
        tar.entry({ name, size, mode: 0o600, mtime: new Date(1000) }) as unknown as NodeJS.WritableStream,
      );
    tar.finalize();
  };
  packing().catch((error: unknown) => {
    tar.destroy(error as Error);
  });
  return Readable.from(tar as AsyncIterable<Buffer>, { objectMode: false });
}

export async function packTarball(files: PackedFile[]): Promise<Buffer> {
  return gzipSync(await packTar(files));
}

export async function visitTar(
  source: AsyncIterable<unknown>,
  visit: (entry: TarEntry) => Promise<void>,
): Promise<void> {
  for await (const entry of entriesOf(source)) await visit(entry);
}

export async function* entriesOf(source: AsyncIterable<unknown>): AsyncGenerator<TarEntry> {
  const entries = extract();
  const reading = pipeline(source, entries as unknown as NodeJS.WritableStream);
  // Its failure also ends the loop below, which would leave it unhandled.
  reading.catch(() => undefined);
  for await (const entry of entries) {
    const { name, type, mode, size } = entry.header;
    const content = entry as AsyncIterable<Buffer>;
    yield { name, type, mode, size, content, read: () => buffer(content) };
    entry.resume();
  }
  await reading;
}

/** Reads a configuration tarball into memory. It may hold only plain files, none outside its folder. */
export async function unpackTarball(tarball: Buffer): Promise<PackedFile[]> {
  if (tarball.length > MAX_BYTES.tarball) throw tooLarge('The tarball', MAX_BYTES.tarball);
  const files: PackedFile[] = [];
  const inflated = Readable.from([tarball]).pipe(createGunzip());
  try {
    await visitTar(capped(inflated, MAX_BYTES.unpackedTarball, 'The unpacked tarball'), async (entry) => {
      const name = posix.normalize(entry.name);
      if (posix.isAbsolute(name) || name.split('/').includes('..'))
        throw refusal(entry, 'would leave its folder');
      if (entry.type === 'directory') return;
      if (entry.type !== 'file') throw refusal(entry, `is a ${entry.type}, not a plain file`);
      if (files.length === MAX_TARBALL_ENTRIES)
        throw refusal(entry, `is past the limit of ${MAX_TARBALL_ENTRIES} files`);
      files.push({ name, mode: entry.mode & 0o644, content: await entry.read() });
    });
  } catch (error) {
    if (error instanceof BeachheadError) throw error;
    throw new BeachheadError('Corrupt', `The tarball is not a gzip tar archive: ${messageOf(error)}`);
  }
  return files;
}

function refusal(entry: TarEntry, rule: string): BeachheadError {
  return new BeachheadError('InvalidInput', `The tarball's entry ${quoted(entry.name)} ${rule}.`);
}
