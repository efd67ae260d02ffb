/** A whole fleet in one file: the master key and every object of the store. docs/reference/storage.md has the format. */
import { createHash } from 'node:crypto';
import { pipeline, Readable } from 'node:stream';
import { createGunzip, createGzip } from 'node:zlib';
import { z } from 'zod';
import { sha256Hex } from '../../model/certificates/identity';
import { BeachheadError, messageOf } from '../../model/errors';
import { parseDocument } from '../../model/values/parse';
import type { Cipher } from '../formats/age';
import { streamTar, visitTar, type StreamedFile, type TarEntry } from '../formats/archive';
import { writeAtomically } from '../system/files';
import { backupNote, backupNotesIn } from './backup-notes';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

const STORE = 'store/';
const ROOT = 'fleet/root';
const RESTORING = 'fleet/restoring';
const PASSES = 10;
/** Larger objects are streamed. */
const SMALL = 1024 * 1024;

/** Temporary objects, which are useless without the workflow that made them, and so are not backed up. */
const TRANSIENT = /^(slots|commands|uploads|plans|probes|servers|unknown|unused-images)\//;
/** A restore must not revive a sign-in that has ended since. */
const SESSIONS = 'sessions/';
/** Copied in the first pass only: these objects change constantly, and nothing else refers to them. */
const VOLATILE = /^(contacts|audit|alerts|backups|certificates|enrolments|events|health|renewal-failures)\//;

const manifest = z.object({
  format: z.literal(1),
  takenAt: z.iso.datetime(),
  masterKey: sha256Hex,
  objects: z.record(z.string(), sha256Hex),
});
export type Manifest = z.output<typeof manifest>;

/** An object may be in the archive more than once, so `entries` has the position of each object's last copy. */
export type ExaminedBackup = Manifest & { entries: Set<number> };

export interface BackupSource {
  /** For messages. */
  name: string;
  open: () => Readable | Promise<Readable>;
  cipher: Cipher | undefined;
}

export function lastBackupIn(store: ObjectStore): Promise<{ at: string } | undefined> {
  return backupNotesIn(store).get('last');
}

export async function isHalfRestored(store: ObjectStore): Promise<boolean> {
  return (await store.writtenAt(RESTORING)) !== undefined;
}

export async function backUp(
  store: ObjectStore,
  masterKey: string,
  { path, cipher }: { path: string; cipher: Cipher | undefined },
): Promise<Manifest> {
  const { content, taken } = archiveOf(store, masterKey);
  await writeAtomically(path, cipher ? await cipher(content) : content);
  await backupNotesIn(store).put('last', { format: 1, at: taken.takenAt });
  return taken;
}

/**
 * Servers may be writing during a backup, so objects that changed are copied again until a pass finds no change.
 * `taken` is complete once `content` has ended.
 */
export function archiveOf(store: ObjectStore, masterKey: string): { content: Readable; taken: Manifest } {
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
        yield { name: STORE + key, size: found.size, content: hashing(found.content, hash) };
        copied.set(key, { version, digest: hash.digest('hex') });
      }
    }
    taken.objects = Object.fromEntries([...copied].map(([key, { digest }]) => [key, digest]));
    const content = Buffer.from(JSON.stringify(taken));
    yield { name: 'manifest.json', size: content.length, content };
  }

  return { content: pipeline(streamTar(files()), createGzip({ level: 1 }), () => undefined), taken };
}

/** Verifies the whole backup, which must pass before a restore writes anything. `inspect` sees each copy of each object. */
export async function examineBackup(
  file: BackupSource,
  inspect?: (key: string, content: AsyncIterable<Buffer>) => Promise<void>,
): Promise<ExaminedBackup> {
  const { name: path } = file;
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
      const hashed = hashing(content, hash);
      if (name === 'manifest.json') text = String(await read());
      else {
        await inspect?.(name.slice(STORE.length), hashed);
        while (!(await hashed.next()).done);
      }
      last.set(name, { index: index++, digest: hash.digest('hex') });
    });
    listed = text && JSON.parse(text);
  } catch (error) {
    throw error instanceof BeachheadError ? error : damaged(messageOf(error));
  }
  if (!listed) throw damaged('it has no manifest');

  const found = parseDocument(manifest, listed, `the manifest of ${path}`);
  const entries = Object.entries(found.objects).map(([key, digest]) => {
    const entry = last.get(STORE + key);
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
  file: BackupSource,
  backup: ExaminedBackup,
  { before, after }: Record<'before' | 'after', () => Promise<void>>,
): Promise<void> {
  const { takenAt } = backup;
  const marks = new Collection(store, 'fleet', backupNote);
  if ((await marks.getIfSound('restoring'))?.at !== takenAt && (await store.list('')).length > 0)
    throw new BeachheadError(
      'Conflict',
      `${store.location} is not empty, and a restore overwrites nothing. Use a new data directory, or a new bucket or s3.prefix.`,
    );
  await marks.put('restoring', { format: 1, at: takenAt });
  await before();
  await visitObjects(file, backup, async (key, { size, content, read }) =>
    store.write(key, size < SMALL ? await read() : Readable.from(content)),
  );
  await backupNotesIn(store).put('last', { format: 1, at: takenAt });
  await after();
  await marks.delete('restoring');
}

/** Visits the copy of each object that counts. */
export async function visitObjects(
  file: BackupSource,
  { entries }: ExaminedBackup,
  visit: (key: string, entry: TarEntry) => Promise<void>,
): Promise<void> {
  let index = 0;
  await visitTar(await openBackup(file), async (entry) => {
    if (entries.has(index++)) await visit(entry.name.slice(STORE.length), entry);
  });
}

async function openBackup({ open, cipher }: BackupSource): Promise<AsyncIterable<unknown>> {
  const stored = await open();
  try {
    return pipeline(cipher ? await cipher(stored) : stored, createGunzip(), () => undefined);
  } catch (error) {
    stored.destroy();
    throw error;
  }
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
