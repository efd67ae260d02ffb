/** The checksums that the cached indexes and package lists state for other files. */
import { LRUCache } from 'lru-cache';
import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';
import {
  debianPackages,
  releaseFiles,
  repomdFiles,
  rpmPackages,
  unpacked,
} from '../../adapters/formats/package-lists';
import { sha256 } from '../../adapters/pki/digest';
import type { Checksum, ListedFile } from '../../model/proxies/cache/listings';
import { checksumInName, indexesAbove, locationsIn } from '../../model/proxies/cache/repositories';
import { kindOf } from '../../model/proxies/cache/requests';
import { HOUR } from '../../model/values/quantities';
import { digestOf } from './digests';
import { fileOf, type Entry, type Store } from './store';

/** Enough for about half a million packages. A large distribution lists 70,000. */
const MEMORY_FOR_LISTS = 48 * 1024 * 1024;

const PACKAGE_LIST = /(Packages|primary\.xml)(\.\w+)?$/;

export interface Statement {
  checksum: Checksum;
  /** The index, or the list that has none, on which it rests. A checksum in a file's own name rests on nothing. */
  source?: Entry;
}

export class Checksums {
  private readonly indexes = new WeakMap<Entry, Promise<ListedFile[]>>();
  /** A list is read when a package first needs it. Equal requests share the reading. */
  private readonly tables = new LRUCache<Entry, Buffer, string>({
    maxSize: MEMORY_FOR_LISTS,
    sizeCalculation: (table) => Math.min(table.length + 1, MEMORY_FOR_LISTS),
    ttl: HOUR,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    ignoreFetchAbort: true,
    fetchMethod: (list, _, { context }) => tableOf(list, context),
  });

  constructor(private readonly store: Store) {}

  async statementOn(path: string): Promise<Statement | undefined> {
    if (kindOf(path) === 'package') return this.inLists(path);
    const checksum = checksumInName(path);
    return checksum ? { checksum } : this.inIndexes(path);
  }

  private async inIndexes(path: string): Promise<Statement | undefined> {
    for (const source of this.indexesOver(path)) {
      const folder = posix.join(source.path, source.path.endsWith('.xml') ? '../..' : '..');
      const listed = (await this.filesIn(source)).find(
        ({ location }) => posix.join(folder, location) === path,
      );
      if (listed?.checksum) return { checksum: listed.checksum, source };
    }
    return undefined;
  }

  private async inLists(path: string): Promise<Statement | undefined> {
    for (const list of latestFirst([...this.store.lists])) {
      const locations = locationsIn(list.path, path);
      const current = locations.length > 0 ? await this.currentList(list) : undefined;
      const table = current && (await this.tables.fetch(list, { context: current.name }));
      const checksum = table && locations.map((location) => lookUp(table, location)).find(Boolean);
      if (checksum) return { checksum, source: current.source };
    }
    return undefined;
  }

  /** A list counts only while its index names it. apt fetches lists by their checksums, so the index gives the name. */
  private async currentList(list: Entry): Promise<{ name: string; source: Entry } | undefined> {
    const [source] = this.indexesOver(list.path);
    if (!source) return PACKAGE_LIST.test(list.path) ? { name: list.path, source: list } : undefined;
    for (const { location, checksum } of await this.filesIn(source))
      if (checksum && PACKAGE_LIST.test(location) && (await matches(list, { checksum })))
        return { name: location, source };
    return undefined;
  }

  private indexesOver(path: string): Entry[] {
    const held = indexesAbove(path).map((index) => this.store.get(index));
    return latestFirst(held.filter((index): index is Entry => index?.state === 'whole'));
  }

  private filesIn(index: Entry): Promise<ListedFile[]> {
    const files = this.indexes.get(index) ?? readIndex(index).catch(() => []);
    this.indexes.set(index, files);
    return files;
  }
}

export async function matches(entry: Entry, { checksum }: Statement): Promise<boolean> {
  return (await digestOf(entry, checksum.algorithm)) === checksum.hex;
}

function latestFirst(entries: Entry[]): Entry[] {
  return entries.sort((a, b) => b.checkedAt - a.checkedAt);
}

async function readIndex(index: Entry): Promise<ListedFile[]> {
  if (!index.path.endsWith('.xml')) return releaseFiles(await readFile(fileOf(index), 'utf8'));
  return [...(await repomdFiles(createReadStream(fileOf(index)))).values()];
}

/**
 * A line for each package, in a third of the memory that a Map would take. A list that cannot be read states nothing,
 * and its packages are judged by how they begin.
 */
async function tableOf(list: Entry, name: string): Promise<Buffer> {
  const packagesIn = name.includes('primary.xml') ? rpmPackages : debianPackages;
  const lines: Buffer[] = [];
  try {
    for await (const { location, checksum } of packagesIn(unpacked(fileOf(list), name)))
      if (checksum) lines.push(Buffer.from(`${keyOf(location)}${checksum.algorithm} ${checksum.hex}\n`));
    return Buffer.concat(lines);
  } catch {
    return Buffer.alloc(0);
  }
}

function lookUp(table: Buffer, location: string): Checksum | undefined {
  const start = table.indexOf(keyOf(location));
  const [, algorithm, hex] =
    start < 0 ? [] : table.toString('latin1', start, table.indexOf('\n', start)).split(' ');
  return algorithm && hex ? { algorithm, hex } : undefined;
}

function keyOf(location: string): string {
  return `#${sha256(posix.join('.', location)).slice(0, 16)} `;
}
