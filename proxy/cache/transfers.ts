import { LRUCache } from 'lru-cache';
import { readFileSync, statSync } from 'node:fs';
import { discard, type Reply } from '../../adapters/system/http-client';
import type { Log } from '../../adapters/system/log';
import { messageOf } from '../../model/errors';
import {
  compareVersions,
  dateToShow,
  isJustModified,
  mayKeep,
  SMALL_FILE,
  versionIn,
} from '../../model/proxies/cache/freshness';
import { isIndex, repositoryOf } from '../../model/proxies/cache/repositories';
import { single, type Headers, type Wanted } from '../../model/proxies/cache/requests';
import { HOUR, SECOND } from '../../model/values/quantities';
import { requireRevalidation } from './maintenance';
import type { Parent } from './parent';
import { fileOf, type Entry, type Store } from './store';
import { resumeHeaders, Transfer, UnusableDownload, type Background } from './transfer';

/** A dropped link gives no error, so a silent connection is abandoned after this long, and a new one resumes. */
const STALLED_AFTER = 20 * SECOND;

/** One request, as the cache handles it. */
export interface CacheRequest extends Wanted {
  /** The headers that describe the client to the parent. */
  headers: Headers;
  background?: Background;
}

/** The transfers that are under way: at most one for each path, and what becomes of them. */
export class Transfers {
  private readonly running = new Map<Entry, Transfer>();
  /** Files that did not say their size, and then outgrew the cache. */
  private readonly oversized = new LRUCache<string, true>({ max: 1000, ttl: HOUR });

  constructor(
    private readonly store: Store,
    private readonly parent: Parent,
    private readonly onFetched: (bytes: number) => void,
    private readonly log: Log,
  ) {}

  of(path: string): Transfer | undefined {
    const partial = this.store.partial(path);
    return partial && this.running.get(partial);
  }

  /** Asks the parent for a file. Gives its reply back if that is an error, or nothing that we may keep. */
  async begin(cacheRequest: CacheRequest): Promise<Transfer | Reply> {
    const left = this.of(cacheRequest.path) ? undefined : this.store.partial(cacheRequest.path);
    const held = left ? (statSync(fileOf(left), { throwIfNoEntry: false })?.size ?? 0) : 0;
    const reply = await this.request(cacheRequest, left ? resumeHeaders(left, held) : {});
    const version = versionIn(reply.headers);
    const restricted = cacheRequest.credential !== undefined;

    if (left && [206, 416].includes(reply.statusCode)) {
      const same = reply.statusCode === 206 && compareVersions(left.version, version) === 'same';
      if (same && this.store.holds(left)) {
        this.store.update(left, { checkedAt: Date.now(), restricted: left.restricted && restricted });
        return this.start(left, held, reply, cacheRequest);
      }
      discard(reply);
      this.store.remove(left);
      return this.begin(cacheRequest);
    }
    if (
      reply.statusCode !== 200 ||
      !mayKeep(cacheRequest.kind, reply.headers) ||
      this.oversized.has(cacheRequest.path)
    )
      return reply;

    const entry = this.create({
      path: cacheRequest.path,
      state: 'partial',
      version,
      restricted,
      checkedAt: Date.now(),
      date: dateToShow(version, this.wholeAt(cacheRequest.path)?.date, Date.now()),
      type: single(reply.headers['content-type']),
      unsettled: isJustModified(reply.headers, Date.now()),
    });
    return entry ? this.start(entry, 0, reply, cacheRequest) : reply;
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

  private request(cacheRequest: CacheRequest, headers: Headers, signal?: AbortSignal): Promise<Reply> {
    const call = {
      method: 'GET',
      headers: { ...cacheRequest.headers, ...headers },
      signal,
      bodyTimeout: STALLED_AFTER,
    };
    return this.parent.fetch(cacheRequest, call);
  }

  private start(entry: Entry, held: number, reply: Reply, cacheRequest: CacheRequest): Transfer {
    this.store.pin(entry, held);
    const parts = {
      request: (headers: Headers, signal: AbortSignal) => this.request(cacheRequest, headers, signal),
      beforeWrite: (size: number, added: number): void => {
        this.onFetched(added);
        if (this.store.pin(entry, size)) return;
        this.oversized.set(entry.path, true);
        throw new UnusableDownload('The file has outgrown the cache. Ask again, and it will pass uncached.');
      },
      onEnd: (failure: Error | undefined, size: number): void => {
        this.running.delete(entry);
        this.store.unpin(entry);
        if (failure && !cacheRequest.background?.signal.aborted)
          this.log.warn({ path: entry.path }, failure.message);
        if (failure instanceof UnusableDownload) this.store.remove(entry);
        // An entry that was purged or superseded during its transfer is not kept.
        else if (!failure && this.store.holds(entry)) this.keep(entry, size);
      },
    };
    const transfer = new Transfer(entry, held, reply, parts, cacheRequest.background);
    this.running.set(entry, transfer);
    return transfer;
  }

  private keep(entry: Entry, size: number): void {
    const before = this.wholeAt(entry.path);
    const unchanged =
      before?.version.size === size &&
      size <= SMALL_FILE &&
      readFileSync(fileOf(before)).equals(readFileSync(fileOf(entry)));
    const version = { ...entry.version, size };
    if (unchanged) {
      const restricted = before.restricted && entry.restricted;
      this.store.complete(entry, { version, restricted, date: before.date, changedAt: before.changedAt });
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

  private wholeAt(path: string): Entry | undefined {
    const entry = this.store.get(path);
    return entry?.state === 'whole' ? entry : undefined;
  }
}
