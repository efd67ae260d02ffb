/** Opens the parent's boot files through the cache. */
import { LRUCache } from 'lru-cache';
import { open } from 'node:fs/promises';
import { Readable } from 'node:stream';
import { runInNewContext } from 'node:vm';
import { discard } from '../../adapters/system/http-client';
import { readCapped } from '../../adapters/system/streams';
import { firstOf, pause } from '../../adapters/system/waiting';
import { adaptMenu, type Syntax } from '../../model/boot/menus';
import { bootFileFor, noSuchBootFile, type BootFileRequest } from '../../model/boot/on-demand';
import type { Redirection } from '../../model/boot/redirection';
import { hasCode } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { hasValidator, versionIn } from '../../model/proxies/cache/freshness';
import type { Wanted } from '../../model/proxies/cache/requests';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { letGo, PARENT_TIMEOUT, type Cache } from '../cache/cache';
import type { Answer, CacheStatus } from '../cache/fetcher';
import { fileOf, type Store } from '../cache/store';
import type { Content } from './sender';

/** A parent could write a menu that takes hours to adapt, and the cache answers nobody meanwhile. */
const ADAPT_WITHIN = 5 * SECOND;

export interface OpenFile extends Content {
  status: CacheStatus | 'BYPASS';
  /** The cached version's id. */
  id?: string;
  close: () => Promise<void>;
}

export class ParentFiles {
  /** By the cached version's id, so that all the machines that a shop switches on share one copy of the menu. */
  private readonly menus = new LRUCache<string, Promise<Buffer>>({ max: 8, ttl: MINUTE, ttlAutopurge: true });

  constructor(
    private readonly parts: { cache: Cache; store: Store },
    private readonly redirection: Redirection,
  ) {}

  async open(name: string, signal: AbortSignal): Promise<OpenFile> {
    const request = bootFileFor(name);
    const { syntax } = request;
    const file = await this.fetch(request, signal).catch((error: unknown) => {
      // The file was replaced just after the cache named it.
      if (hasCode(error, 'ENOENT')) return this.fetch(request, signal);
      throw error;
    });
    if (!syntax) return file;
    try {
      const menu = await this.menuOf(file, syntax);
      return {
        status: file.status,
        size: menu.length,
        chunks: Readable.from(menu),
        close: () => Promise.resolve(),
      };
    } finally {
      await file.close();
    }
  }

  private menuOf(file: OpenFile, syntax: Syntax): Promise<Buffer> {
    const { id } = file;
    const menu = (id === undefined ? undefined : this.menus.get(id)) ?? this.adapt(file, syntax);
    if (id !== undefined && !this.menus.has(id)) this.menus.set(id, menu);
    return menu;
  }

  private async adapt({ chunks }: OpenFile, syntax: Syntax): Promise<Buffer> {
    // Latin-1 gives every byte back as it was.
    const text = (await readCapped(chunks, MAX_BYTES.bootMenu, 'The menu')).toString('latin1');
    const adapt = (): string => adaptMenu(text, syntax, this.redirection);
    try {
      return Buffer.from(
        runInNewContext('adapt()', { adapt }, { timeout: ADAPT_WITHIN }) as string,
        'latin1',
      );
    } catch (cause) {
      throw new Error('The menu takes too long to rewrite.', { cause });
    }
  }

  private async fetch({ wanted, syntax }: BootFileRequest, signal: AbortSignal): Promise<OpenFile> {
    const answer = await this.ask(wanted);
    if (answer.from === 'parent') return uncached(answer);
    const entry = answer.from === 'store' ? answer.entry : answer.transfer.entry;
    if (entry.state === 'absent') throw noSuchBootFile();
    if (!hasValidator(entry.version)) throw undated();
    // A menu is read once for all its clients, and GRUB loads no kernel of unknown size.
    if (answer.from === 'transfer' && (syntax ?? entry.version.size === undefined))
      await answer.transfer.reach(syntax ? MAX_BYTES.bootMenu + 1 : Infinity, signal);
    this.parts.store.touch(entry.path);

    const file = await open(fileOf(entry));
    const common = {
      id: entry.id,
      size: entry.version.size,
      status: answer.status,
      close: () => file.close(),
    };
    return answer.from === 'store'
      ? { ...common, chunks: file.createReadStream() }
      : { ...common, chunks: answer.transfer.read(file, 0, Infinity, signal) };
  }

  /**
   * The cache waits minutes for a silent parent if it has no copy. Firmware would give up the whole boot by then, while
   * after an error it goes on to its next name. The cache keeps waiting, so that a late file is there for the next boot.
   */
  private ask(wanted: Wanted): Promise<Answer> {
    const { cache, store } = this.parts;
    const asking = cache.answer({ ...wanted, headers: { 'user-agent': 'beachhead-tftp' } });
    return firstOf(new AbortController().signal, [
      () => asking,
      async (answered) => {
        await pause(PARENT_TIMEOUT.whileUp + SECOND, answered);
        if (answered.aborted || store.partial(wanted.path)) return asking;
        asking.then(letGo, () => undefined);
        const entry = store.get(wanted.path);
        throw entry?.state === 'absent' ? noSuchBootFile() : new Error('The parent does not answer.');
      },
    ]);
  }
}

/** A web server gives each file a date, and a filter's refusal has none. A machine would try to run that. */
function undated(): Error {
  return new Error('In place of the file, the parent sends something with no date.');
}

function uncached({ reply }: Extract<Answer, { from: 'parent' }>): OpenFile {
  const { statusCode, headers, body } = reply;
  const close = (): Promise<void> => (discard(reply), Promise.resolve());
  const version = versionIn(headers);
  if (statusCode === 200 && hasValidator(version))
    return { size: version.size, chunks: body, status: 'BYPASS', close };
  discard(reply);
  if (statusCode === 200) throw undated();
  // The cache has followed every redirect but the one that says that the name is a folder's.
  if (statusCode === 404 || statusCode < 400) throw noSuchBootFile();
  throw new Error(`The parent answers ${statusCode}.`);
}
