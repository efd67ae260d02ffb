/** A whole fleet in one file: the master key and every object of the store. docs/reference/storage.md has the format. */
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { createGunzip, createGzip } from 'node:zlib';
import { z } from 'zod';
import { sha256Hex } from '../../model/certificates/identity';
import { BeachheadError, messageOf } from '../../model/errors';
import { parseDocument } from '../../model/values/parse';
import type { Cipher } from '../formats/age';
import { streamTar, visitTar, type StreamedFile } from '../formats/archive';
import { writeAtomically } from '../system/files';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

const ROOT = 'fleet/root';
const RESTORING = 'fleet/restoring';
const PASSES = 10;
/** Larger objects are streamed. */
const SMALL = 1024 * 1024;

/** Temporary objects, which are useless without the workflow that made them, and so are not backed up. */
const TRANSIENT = /^(slots|uploads|plans|probes|unknown|unused-images)\//;
/** A restore must not revive a sign-in that has ended since. */
const SESSIONS = 'sessions/';
/** Copied in the first pass only: these objects change constantly, and nothing else refers to them. */
const VOLATILE = /^(contacts|audit|alerts|certificates|enrolments|renewal-failures)\//;

const manifest = z.object({
  format: z.literal(1),
  takenAt: z.iso.datetime(),
  masterKey: sha256Hex,
  objects: z.record(z.string(), sha256Hex),
});
export type Manifest = z.output<typeof manifest>;

export interface BackupFile {
  path: string;
  /** Encrypts what is written, or decrypts what is read. */
  cipher: Cipher | undefined;
}

const backupNote = z.object({ format: z.literal(1), at: z.iso.datetime() });
const notes = (store: ObjectStore): Collection<typeof backupNote> =>
  new Collection(store, 'backups', backupNote);

export function lastBackupIn(store: ObjectStore): Promise<{ at: string } | undefined> {
  return notes(store).get('last');
}

export async function isHalfRestored(store: ObjectStore): Promise<boolean> {
  return (await store.writtenAt(RESTORING)) !== undefined;
}

/** Servers may be writing during a backup, so objects that changed are copied again until a pass finds no change. */
export async function backUp(
  store: ObjectStore,
  masterKey: string,
  { path, cipher }: BackupFile,
): Promise<Manifest> {
  const copied = new Map<string, { version: string; digest: string }>();
  const taken: Manifest = { format: 1, takenAt: new Date().toISOString(), masterKey, objects: {} };

  async function* files(): AsyncGenerator<StreamedFile> {
    for (let pass = 1; ; pass++) {
      const present = new Map(
        [...(await store.versions(''))].filter(([key]) => !TRANSIENT.test(key) && !key.startsWith(SESSIONS)),
      );
      for (const key of copied.keys()) if (!present.has(key)) copied.delete(key);
      const due = [...present].filter(
        ([key, version]) => copied.get(key)?.version !== version && (pass === 1 || !VOLATILE.test(key)),
      );
      if (due.length === 0) break;
      if (pass > PASSES)
        throw new BeachheadError(
          'Unavailable',
          'The fleet keeps changing. Try again when fewer operations run.',
        );
      for (const [key, version] of due) {
        const found = await store.open(key);
        const hash = createHash('sha256');
        if (!found) continue;
        yield { name: `store/${key}`, size: found.size, content: hashing(found.content, hash) };
        copied.set(key, { version, digest: hash.digest('hex') });
      }
    }
    taken.objects = Object.fromEntries([...copied].map(([key, { digest }]) => [key, digest]));
    const content = Buffer.from(JSON.stringify(taken));
    yield { name: 'manifest.json', size: content.length, content };
  }

  const archive = pipeline(streamTar(files()), createGzip({ level: 1 }), () => undefined);
  await writeAtomically(path, cipher ? await cipher(archive) : archive);
  await notes(store).put('last', { format: 1, at: taken.takenAt });
  return taken;
}

/**
 * Verifies the whole backup, which must pass before a restore writes anything. An object may be in the archive more
 * than once, so `entries` has the position of each object's last copy.
 */
export async function examineBackup(file: BackupFile): Promise<Manifest & { entries: Set<number> }> {
  const { path } = file;
  const damaged = (cause: string): BeachheadError =>
    new BeachheadError(
      'InvalidInput',
      `${path} is not a whole backup of a fleet: ${cause}. Nothing was changed.`,
    );
  const last = new Map<string, { index: number; digest: string }>();
  let text = '';
  let index = 0;
  let listed: unknown;
  try {
    await visitTar(await openBackup(file), async ({ name, content, read }) => {
      const hash = createHash('sha256');
      if (name === 'manifest.json') text = String(await read());
      else for await (const chunk of content) hash.update(chunk);
      last.set(name, { index: index++, digest: hash.digest('hex') });
    });
    listed = text && JSON.parse(text);
  } catch (error) {
    throw error instanceof BeachheadError ? error : damaged(messageOf(error));
  }
  if (!listed) throw damaged('it has no manifest');

  const found = parseDocument(manifest, listed, `the manifest of ${path}`);
  const entries = Object.entries(found.objects).map(([key, digest]) => {
    const entry = last.get(`store/${key}`);
    if (entry?.digest !== digest || key.split('/').includes('..'))
      throw damaged(`${key} is missing or damaged`);
    return entry.index;
  });
  if (!(ROOT in found.objects)) throw damaged('it holds no fleet');
  return { ...found, entries: new Set(entries) };
}

/**
 * Restores into a store that is empty, or that holds an interrupted restore of the same backup. A marker keeps servers
 * from starting on the store until `after` has finished.
 */
export async function restore(
  store: ObjectStore,
  file: BackupFile,
  { entries, takenAt }: Manifest & { entries: Set<number> },
  { before, after }: Record<'before' | 'after', () => Promise<void>>,
): Promise<void> {
  const marks = new Collection(store, 'fleet', backupNote);
  if ((await marks.get('restoring'))?.at !== takenAt && (await store.list('')).length > 0)
    throw new BeachheadError(
      'Conflict',
      `${store.location} is not empty, and a restore overwrites nothing. Use a new data directory, or a new bucket or s3.prefix.`,
    );
  await marks.put('restoring', { format: 1, at: takenAt });
  await before();
  let index = 0;
  await visitTar(await openBackup(file), async ({ name, size, content, read }) => {
    if (entries.has(index++))
      await store.write(name.slice('store/'.length), size < SMALL ? await read() : Readable.from(content));
  });
  await notes(store).put('last', { format: 1, at: takenAt });
  await after();
  await marks.delete('restoring');
}

async function openBackup({ path, cipher }: BackupFile): Promise<AsyncIterable<unknown>> {
  const stored = createReadStream(path);
  return pipeline(cipher ? await cipher(stored) : stored, createGunzip(), () => undefined);
}

async function* hashing(
  source: AsyncIterable<Buffer>,
  hash: ReturnType<typeof createHash>,
): AsyncGenerator<Buffer> {
  for await (const chunk of source) {
    hash.update(chunk);
    yield chunk;
  }
}
