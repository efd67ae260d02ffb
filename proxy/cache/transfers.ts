import { LRUCache } from 'lru-cache';
import { statSync } from 'node:fs';
import { discard } from '../../adapters/system/http-client';
import type { Log } from '../../adapters/system/log';
import { messageOf } from '../../model/errors';
import { isGiven } from '../../model/proxies/cache/content';
import {
  compareVersions,
  dateToShow,
  hasValidator,
  isJustModified,
  mayKeep,
  versionIn,
} from '../../model/proxies/cache/freshness';
import { isIndex, repositoryOf } from '../../model/proxies/cache/repositories';
import { single, type Headers } from '../../model/proxies/cache/requests';
import { HOUR } from '../../model/values/quantities';
import type { FileReply } from './bodies';
import { digestOf } from './digests';
import { requireRevalidation } from './maintenance';
import { fileOf, type Entry, type Store } from './store';
import { resumeHeaders, Transfer, UnusableDownload, WrongChecksum } from './transfer';
import type { CacheRequest } from './upstream';

/** One for each of the parent's other back ends. */
const MAX_ALIASES = 7;

/** The transfers that are under way: at most one for each path, and what becomes of them. */
export class Transfers<Request extends CacheRequest = CacheRequest> {
  private readonly running = new Map<Entry, Transfer>();
  /** Files that did not say their size, and then outgrew the cache. */
  private readonly oversized = new LRUCache<string, true>({ max: 1000, ttl: HOUR });

  constructor(
    private readonly store: Store,
    private readonly upstream: {
      get(request: Request, more: Headers, signal: AbortSignal): Promise<FileReply>;
    },
    private readonly verification: {
      prepareFor?(path: string): void;
      isProvenWrong(entry: Entry, request: Request): Promise<boolean>;
    },
    private readonly onFetched: (bytes: number) => void,
    private readonly log: Log,
  ) {}

  of(path: string): Transfer | undefined {
    const partial = this.store.partial(path);
    return partial && this.running.get(partial);
  }

  /** The headers that ask for the rest of a file whose transfer was put aside, if there is one. */
  resumption(path: string): Headers | undefined {
    const left = this.leftAt(path);
    return left && resumeHeaders(left, sizeOnDisk(left));
  }

  /** Gives nothing if the reply is an error, or nothing that we may keep. */
  begin(request: Request, reply: FileReply): Transfer | 'cannot resume' | undefined {
    const { path, kind } = request;
    const { statusCode, headers, form } = reply;
    const version = versionIn(headers);
    const restricted = request.credential !== undefined;

    if (statusCode === 206 || statusCode === 416) {
      const left = this.leftAt(path);
      if (left && statusCode === 206 && compareVersions(left.version, version) === 'same') {
        this.store.update(left, { checkedAt: Date.now(), restricted: left.restricted && restricted });
        return this.start(left, sizeOnDisk(left), reply, request);
      }
      if (!left && !this.of(path)) return undefined;
      discard(reply);
      if (left) this.store.remove(left);
      return 'cannot resume';
    }
    // Odd metadata is no yes to a credential, but it is all that the parent has where no better copy is held.
    const isFile = isGiven(request, reply) || (statusCode === 200 && kind !== 'package' && !request.channel);
    if (!isFile || !mayKeep(kind, headers) || this.oversized.has(path)) return undefined;

    const entry = this.create({
      path,
      state: 'partial',
      version,
      form,
      restricted,
      checkedAt: Date.now(),
      date: dateToShow(version, this.wholeAt(path)?.date, Date.now()),
      type: single(headers['content-type']),
      unsettled: isJustModified(headers, Date.now()),
    });
    return entry && this.start(entry, 0, reply, request);
  }

  /** Returns undefined if the disk is full or failing, so that the file is served uncached. */
  create(fields: Parameters<Store['create']>[0]): Entry | undefined {
    try {
      return this.store.create(fields);
    } catch (error) {
      this.log.warn(`Cannot write to the cache: ${messageOf(error)}`);
      return undefined;
    }
  }

  private start(entry: Entry, held: number, reply: FileReply, request: Request): Transfer {
    this.store.pin(entry, held);
    this.verification.prepareFor?.(entry.path);
    let twin: Entry | undefined;
    const parts = {
      request: (headers: Headers, signal: AbortSignal) => this.upstream.get(request, headers, signal),
      verify: async (size: number): Promise<void> => {
        if (await this.verification.isProvenWrong(entry, request)) throw new WrongChecksum();
        twin = await this.twinOf(entry, size);
      },
      beforeWrite: (size: number, added: number): void => {
        this.onFetched(added);
        if (this.store.pin(entry, size)) return;
        this.oversized.set(entry.path, true);
        throw new UnusableDownload('The file has outgrown the cache. Ask again, and it will pass uncached.');
      },
      onEnd: (failure: Error | undefined, size: number): void => {
        this.running.delete(entry);
        this.store.unpin(entry);
        if (failure && !request.background?.signal.aborted)
          this.log.warn({ path: entry.path }, failure.message);
        if (failure instanceof UnusableDownload) this.store.remove(entry);
        // An entry that was purged or superseded during its transfer is not kept.
        else if (!failure && this.store.holds(entry)) this.keep(entry, size, twin);
      },
    };
    const transfer = new Transfer(entry, held, reply, parts, request.background);
    this.running.set(entry, transfer);
    return transfer;
  }

  /** The cached version before this one, if it has the same bytes. */
  private async twinOf(entry: Entry, size: number): Promise<Entry | undefined> {
    const before = this.wholeAt(entry.path);
    if (before?.version.size !== size) return undefined;
    return (await digestOf(before, 'sha256')) === (await digestOf(entry, 'sha256')) ? before : undefined;
  }

  private keep(entry: Entry, size: number, twin: Entry | undefined): void {
    const before = this.wholeAt(entry.path);
    const version = { ...entry.version, size };
    if (twin && twin === before) {
      const { date, changedAt } = twin;
      const aliases = [twin.version, ...(twin.aliases ?? [])]
        .filter((each) => hasValidator(each) && compareVersions(each, version) === 'different')
        .slice(0, MAX_ALIASES);
      const restricted = twin.restricted && entry.restricted;
      this.store.complete(entry, { version, aliases, restricted, date, changedAt });
      return;
    }
    this.store.complete(entry, { version, changedAt: before && entry.checkedAt });
    if (!before || !isIndex(entry.path)) return;
    // A changed index may mean that packages were rebuilt under the same names, unless their paths hold a checksum.
    const repository = repositoryOf(entry.path);
    requireRevalidation(
      this.store,
      ({ path }) => path.startsWith(repository) && !/\/[\da-f]{32,}\//.test(path),
    );
  }

  private leftAt(path: string): Entry | undefined {
    return this.of(path) ? undefined : this.store.partial(path);
  }

  private wholeAt(path: string): Entry | undefined {
    const entry = this.store.get(path);
    return entry?.state === 'whole' ? entry : undefined;
  }
}

function sizeOnDisk(entry: Entry): number {
  return statSync(fileOf(entry), { throwIfNoEntry: false })?.size ?? 0;
}
