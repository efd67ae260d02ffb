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
import type { Checksum, ListedFile } from '../../model/proxies/cache/listings';
import { checksumInName, indexesAbove, locationsIn } from '../../model/proxies/cache/repositories';
import { kindOf } from '../../model/proxies/cache/requests';
import { HOUR } from '../../model/values/quantities';
import { digestOf } from './digests';
import { fileOf, type Entry, type Store } from './store';

/** About 250 bytes of memory each. A large distribution lists 70,000. */
const MAX_CHECKSUMS = 200_000;

export interface Statement {
  checksum: Checksum;
  /** The index, or the list that has none, on which it rests. A checksum in a file's own name rests on nothing. */
  source?: Entry;
}

type Table = Map<string, Checksum>;

export class Checksums {
  /** A list is read when a package first needs it. Equal requests share the reading. */
  private readonly tables = new LRUCache<Entry, Table, string>({
    max: 1000,
    maxSize: MAX_CHECKSUMS,
    sizeCalculation: (table) => Math.min(table.size + 1, MAX_CHECKSUMS),
    ttl: HOUR,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    ignoreFetchAbort: true,
    fetchMethod: tableOf,
  });

  constructor(private readonly store: Store) {}

  async statementOn(path: string): Promise<Statement | undefined> {
    if (kindOf(path) === 'package') return this.inLists(path);
    const checksum = checksumInName(path);
    return checksum ? { checksum } : this.inIndexes(path);
  }

  private async inIndexes(path: string): Promise<Statement | undefined> {
    for (const source of this.indexesOver(path)) {
      const folder = posix
        .dirname(source.path)
        .replace(source.path.endsWith('.xml') ? /\/repodata$/ : /$^/, '');
      const checksum = await this.lookUp(source, posix.relative(folder || '/', path));
      if (checksum) return { checksum, source };
    }
    return undefined;
  }

  private async inLists(path: string): Promise<Statement | undefined> {
    for (const list of latestFirst([...this.store.lists])) {
      const locations = locationsIn(list.path, path);
      const current = locations.length > 0 ? await this.currentList(list) : undefined;
      if (!current) continue;
      for (const location of locations) {
        const checksum = await this.lookUp(list, location, current.name);
        if (checksum) return { checksum, source: current.source };
      }
    }
    return undefined;
  }

  /** A list counts only while its index names it. apt fetches lists by their checksums, so the index gives the name. */
  private async currentList(list: Entry): Promise<{ name: string; source: Entry } | undefined> {
    const [source] = this.indexesOver(list.path);
    if (!source) return list.path.includes('/by-hash/') ? undefined : { name: list.path, source: list };
    const listed = [...((await this.tables.fetch(source, { context: source.path })) ?? [])];
    for (const [name, { algorithm, hex }] of listed)
      if (/(Packages|primary\.xml)(\.\w+)?$/.test(name) && (await digestOf(list, algorithm)) === hex)
        return { name, source };
    return undefined;
  }

  private indexesOver(path: string): Entry[] {
    const held = indexesAbove(path).map((index) => this.store.get(index));
    return latestFirst(held.filter((index): index is Entry => index?.state === 'whole'));
  }

  private async lookUp(list: Entry, location: string, name = list.path): Promise<Checksum | undefined> {
    const table = await this.tables.fetch(list, { context: name });
    return table?.get(location);
  }
}

export async function matches(entry: Entry, { checksum }: Statement): Promise<boolean> {
  return (await digestOf(entry, checksum.algorithm)) === checksum.hex;
}

function latestFirst(entries: Entry[]): Entry[] {
  return entries.sort((a, b) => b.checkedAt - a.checkedAt);
}

/** A list that cannot be read states nothing. Its packages are then judged by how they begin. */
async function tableOf(list: Entry, _: unknown, { context: name }: { context: string }): Promise<Table> {
  const table: Table = new Map();
  try {
    for await (const { location, checksum } of await filesIn(fileOf(list), name))
      if (checksum) table.set(copy(posix.join('.', location)), { ...checksum, hex: copy(checksum.hex) });
  } catch {
    table.clear();
  }
  return table;
}

async function filesIn(
  file: string,
  name: string,
): Promise<Iterable<ListedFile> | AsyncIterable<ListedFile>> {
  if (name.endsWith('/repomd.xml')) return (await repomdFiles(createReadStream(file))).values();
  if (name.endsWith('Release')) return releaseFiles(await readFile(file, 'utf8'));
  return (name.includes('primary.xml') ? rpmPackages : debianPackages)(unpacked(file, name));
}

/** A slice of a string keeps the whole in memory, which here would be the whole list. */
function copy(text: string): string {
  return Buffer.from(text).toString();
}
