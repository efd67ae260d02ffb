/**
 * The cache on disk. Each version of each file is an object with a random name and a record beside it,
 * so nothing is ever overwritten. The calls are synchronous: no request sees half of a change.
 */
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { z } from 'zod';
import { formSchema } from '../../model/proxies/cache/content';
import { roomForCache } from '../../model/proxies/cache/disk-space';
import { mayBePackageList } from '../../model/proxies/cache/repositories';
import { isInChannel, kindOf } from '../../model/proxies/cache/requests';
import { CACHE } from '../layout';
import { addLink, dropLink, dropLinkAndFolders, hasLink } from './links';

const BLOCK = 4096;
/** The disk space that each entry needs beside its content: a record, a link and the link's folder. */
const OVERHEAD = 3 * BLOCK;
/** Freeing disk space may take thousands of evictions, so they are done in batches, with clients served in between. */
const EVICTIONS_AT_ONCE = 200;
/** Every record is in memory. */
const MAX_ENTRIES = 250_000;

const versionSchema = z.object({ etag: z.string(), modified: z.number(), size: z.number() }).partial();

const entrySchema = z.object({
  format: z.literal(1),
  id: z.string(),
  path: z.string(),
  /** `absent` remembers a 404, which package managers need to hear during an outage too. */
  state: z.enum(['partial', 'whole', 'absent']),
  version: versionSchema,
  /** Other versions that proved to have the same bytes, as those of a parent's several back ends do. */
  aliases: z.array(versionSchema).optional(),
  form: formSchema.optional(),
  /** The Last-Modified that clients get. */
  date: z.number(),
  type: z.string().optional(),
  /** Whether the parent has only ever given it for a credential. */
  restricted: z.boolean(),
  /** When the parent last confirmed that this version is current. */
  checkedAt: z.number(),
  /** When it replaced other content. */
  changedAt: z.number().optional(),
  /** The file was fetched so soon after it changed that another change could have the same Last-Modified. */
  unsettled: z.boolean().optional(),
  /** The package needs revalidation before it is served again. After a restart, a missing link is what shows this. */
  doubted: z.boolean().optional(),
  /** Set on a part of an image: the repositories in which its registry has shown it to be. */
  repositories: z.array(z.string()).optional(),
});

export type Entry = z.output<typeof entrySchema>;

export class Store {
  /** In the order of last use. A partial entry has a key of its own, since the old version still serves. */
  private readonly entries = new Map<string, Entry>();
  private readonly costs = new Map<Entry, number>();
  /** Being written, so not to be evicted. */
  private readonly pinned = new Set<Entry>();
  /** The whole entries that may list packages. */
  readonly lists = new Set<Entry>();
  usedBytes = 0;

  constructor(private readonly capacity: number) {}

  /** Loads the entries of an earlier run, and deletes any that a crash left incomplete. */
  async load(): Promise<void> {
    const found: { entry: Entry; size: number; usedAt: number }[] = [];
    fs.mkdirSync(CACHE.objects, { recursive: true });
    for (const folder of fs.readdirSync(CACHE.objects)) {
      const names = await fs.promises.readdir(join(CACHE.objects, folder));
      for (const id of new Set(names.map((name) => `${folder}/${name.replace(/\..*/, '')}`))) {
        const object = readObject(id);
        if (object) found.push(object);
        else deleteObject(id);
      }
    }
    for (const { entry, size } of found.sort((a, b) => a.usedAt - b.usedAt)) this.insert(entry, size);
    this.makeRoom(0);
  }

  /** The most that it may hold now: its capacity, or less if its disk is short of room. */
  get limit(): number {
    const unwritten = this.sumOfPinned(
      (entry) =>
        (this.costs.get(entry) ?? 0) - (fs.statSync(fileOf(entry), { throwIfNoEntry: false })?.size ?? 0),
    );
    const { bavail, blocks, bsize } = fs.statfsSync(CACHE.objects);
    const disk = { total: blocks * bsize, available: bavail * bsize };
    return Math.min(this.capacity, roomForCache(disk, this.usedBytes - unwritten));
  }

  /** Evicts entries when other programs have filled the disk, without waiting for the next download to do so. */
  async shrink(): Promise<void> {
    // It is read once, because some file systems count a deleted file's room as free only later.
    const { limit } = this;
    while (this.evict(limit, EVICTIONS_AT_ONCE) === EVICTIONS_AT_ONCE) await setImmediate();
  }

  get(path: string): Entry | undefined {
    return this.entries.get(path);
  }

  partial(path: string): Entry | undefined {
    return this.entries.get(keyOf({ path, state: 'partial' }));
  }

  all(): Entry[] {
    return [...this.entries.values()];
  }

  holds(entry: Entry): boolean {
    return this.entries.get(keyOf(entry)) === entry;
  }

  touch(path: string): void {
    const entry = this.entries.get(path);
    if (entry && this.entries.delete(path)) this.entries.set(path, entry);
  }

  /** Makes an empty object, with room for all of it. Gives nothing if there is no room to be had. */
  create(fields: Omit<Entry, 'format' | 'id'>): Entry | undefined {
    const name = randomBytes(12).toString('hex');
    const entry: Entry = { format: 1, id: `${name.slice(0, 1)}/${name}`, ...fields };
    const size = entry.version.size ?? 0;
    if (!this.makeRoom(costOf(size))) return undefined;
    fs.mkdirSync(dirname(fileOf(entry)), { recursive: true });
    fs.writeFileSync(fileOf(entry), '');
    this.insert(entry, size);
    this.update(entry, {});
    return entry;
  }

  /** Keeps a partial entry from eviction, with room for `size` bytes. Says whether there was room. */
  pin(entry: Entry, size: number): boolean {
    this.pinned.add(entry);
    const more = costOf(size) - (this.costs.get(entry) ?? 0);
    if (more > 0 && !this.makeRoom(more)) return false;
    if (more > 0) this.charge(entry, costOf(size));
    return true;
  }

  /** If the entry was removed while it was pinned, its files are deleted only now. */
  unpin(entry: Entry): void {
    this.pinned.delete(entry);
    if (!this.holds(entry)) this.remove(entry);
  }

  /** Puts a finished object in the place of the version before it. */
  complete(entry: Entry, changes: Partial<Entry>): void {
    this.entries.delete(keyOf(entry));
    Object.assign(entry, changes, { state: 'whole' });
    fs.utimesSync(fileOf(entry), new Date(), new Date(entry.date));
    this.insert(entry, entry.version.size ?? 0);
    this.update(entry, {});
  }

  update(entry: Entry, changes: Partial<Entry>): void {
    Object.assign(entry, changes);
    if (!this.holds(entry)) return;
    relink(entry);
    fs.writeFileSync(`${fileOf(entry)}.new`, JSON.stringify(entry));
    fs.renameSync(`${fileOf(entry)}.new`, `${fileOf(entry)}.json`);
  }

  /** Only removes the link, and writes no record, because whole repositories are marked at once. */
  markForRevalidation(entry: Entry): void {
    entry.doubted = true;
    dropLink(entry.path);
  }

  remove(entry: Entry): void {
    if (this.holds(entry)) {
      if (isPackage(entry)) dropLinkAndFolders(entry.path);
      this.entries.delete(keyOf(entry));
      this.lists.delete(entry);
    }
    if (this.pinned.has(entry)) return;
    deleteObject(entry.id);
    this.charge(entry, 0);
    this.costs.delete(entry);
  }

  private insert(entry: Entry, size: number): void {
    const before = this.entries.get(keyOf(entry));
    if (before) this.remove(before);
    this.entries.set(keyOf(entry), entry);
    if (entry.state === 'whole' && mayBePackageList(entry.path)) this.lists.add(entry);
    this.charge(entry, costOf(size));
  }

  private charge(entry: Entry, cost: number): void {
    this.usedBytes += cost - (this.costs.get(entry) ?? 0);
    this.costs.set(entry, cost);
  }

  /** Room is made before a byte is written, so the cap holds at every moment. */
  private makeRoom(cost: number): boolean {
    const { limit } = this;
    if (cost > 0 && this.sumOfPinned((entry) => this.costs.get(entry) ?? 0) + cost > limit) return false;
    this.evict(limit - cost, Infinity);
    return true;
  }

  /** Drops the least recently used until the rest is within `limit`. Returns how many it dropped. */
  private evict(limit: number, atMost: number): number {
    let dropped = 0;
    for (const entry of this.entries.values()) {
      if (dropped === atMost || (this.usedBytes <= limit && this.entries.size < MAX_ENTRIES)) break;
      if (this.pinned.has(entry)) continue;
      this.remove(entry);
      dropped++;
    }
    return dropped;
  }

  private sumOfPinned(measure: (entry: Entry) => number): number {
    return [...this.pinned].reduce((total, entry) => total + measure(entry), 0);
  }
}

export function isPackage({ state, path }: Entry): boolean {
  return state === 'whole' && kindOf(path) === 'package';
}

/** A link lets nginx serve a package by itself, so a package that needs a check by the cache must not have one. */
function relink(entry: Entry): void {
  if (!isPackage(entry)) return;
  if (entry.doubted === true || (entry.restricted && !isInChannel(entry.path))) dropLink(entry.path);
  else addLink(entry.path, fileOf(entry));
}

export function fileOf({ id }: Pick<Entry, 'id'>): string {
  return join(CACHE.objects, id);
}

export function costOf(size: number): number {
  return Math.ceil(size / BLOCK) * BLOCK + OVERHEAD;
}

function keyOf({ path, state }: Pick<Entry, 'path' | 'state'>): string {
  return state === 'partial' ? `partial:${path}` : path;
}

function readObject(id: string): { entry: Entry; size: number; usedAt: number } | undefined {
  try {
    const entry = entrySchema.parse(JSON.parse(fs.readFileSync(`${fileOf({ id })}.json`, 'utf8')));
    const { size, atimeMs, mtimeMs } = fs.statSync(fileOf({ id }));
    if (entry.id !== id || (entry.state === 'whole' && size !== entry.version.size)) return undefined;
    // A volume that was copied may have lost its dates.
    if (entry.state === 'whole' && mtimeMs !== entry.date)
      fs.utimesSync(fileOf(entry), new Date(atimeMs), new Date(entry.date));
    entry.doubted = isPackage(entry) && !hasLink(entry.path);
    return { entry, size: entry.version.size ?? size, usedAt: Math.max(atimeMs, entry.checkedAt) };
  } catch {
    return undefined;
  }
}

function deleteObject(id: string): void {
  for (const suffix of ['.json', '.new', '']) fs.rmSync(fileOf({ id }) + suffix, { force: true });
}
