/** Puts the parent's answer for a file into effect: it confirms what is held, or begins to fetch what is new. */
import { discard } from '../../adapters/system/http-client';
import { isGiven } from '../../model/proxies/cache/content';
import { isIndex } from '../../model/proxies/cache/repositories';
import { textReply, type FileReply } from './bodies';
import { isUnchanged, type Revalidation } from './revalidation';
import type { Entry, Store } from './store';
import type { Transfer } from './transfer';
import type { Transfers } from './transfers';
import { NotTheFile, type CacheRequest } from './upstream';
import { isOpen, type Verdicts } from './verdicts';
import type { Verification } from './verification';

export type CacheStatus = 'HIT' | 'REVALIDATED' | 'SHARED' | 'STALE' | 'MISS';

export type Answer =
  | { from: 'store'; entry: Entry; status: CacheStatus }
  | { from: 'transfer'; transfer: Transfer; status: CacheStatus }
  /** The parent's own reply, which is passed on uncached. With `HEAD`, it has no body. */
  | { from: 'parent'; reply: FileReply; method: 'GET' | 'HEAD' };

export interface FetcherParts {
  store: Store;
  revalidation: Revalidation;
  verification: Verification;
  verdicts: Verdicts;
  transfers: Transfers;
}

export class Fetcher {
  constructor(private readonly parts: FetcherParts) {}

  /** Asks the parent with a GET, which alone can refuse a client, declare a file gone, or bring a new version. */
  async get(request: CacheRequest, headOnly: boolean): Promise<Answer> {
    const { revalidation, verification, verdicts, transfers } = this.parts;
    const { path } = request;
    const held = this.heldAt(path);
    const resume = headOnly ? undefined : transfers.resumption(path);
    let reply;
    try {
      reply = await revalidation.byGet(request, {
        held,
        resume,
        isListed: () => verification.isListed(path),
      });
    } catch (error) {
      if (!(error instanceof NotTheFile)) throw error;
      // Some sites send their home page for all that they lack, and zypper fails unless an optional file gets 404.
      if (!held && (await this.isOptional(request))) reply = textReply(404, error.message);
      else if (request.credential ?? request.channel) reply = textReply(403, error.message);
      else throw error;
    }
    if (reply === 'unchanged' || (await this.isOverruled(reply, request))) {
      if (reply !== 'unchanged') discard(reply);
      const same = reply === 'unchanged' ? held : this.heldAt(path);
      return same && (await this.confirm(same, request))
        ? this.from(same, 'REVALIDATED')
        : this.get(request, headOnly);
    }

    await verdicts.record(request, reply);
    if (headOnly) {
      discard(reply);
      return { from: 'parent', reply, method: 'HEAD' };
    }
    const begun = transfers.begin(request, reply);
    if (begun === 'cannot resume') return this.get(request, headOnly);
    if (!begun) return { from: 'parent', reply, method: 'GET' };
    if (reply.statusCode === 206) verdicts.given(request);
    return { from: 'transfer', transfer: begun, status: 'MISS' };
  }

  private async isOptional({ kind, channel, path }: CacheRequest): Promise<boolean> {
    return (
      kind === 'metadata' &&
      channel === undefined &&
      !isIndex(path) &&
      !(await this.parts.verification.isListed(path))
    );
  }

  /** Whether what the cache holds stands, in spite of a reply that brings a file or says that there is none. */
  private async isOverruled(reply: FileReply, request: CacheRequest): Promise<boolean> {
    const held = this.heldAt(request.path);
    if (!held) return false;
    const given = isGiven(request, reply);
    // Another client's GET may have begun to bring the same version meanwhile.
    if (given && isUnchanged(held, reply, request)) return true;
    // For a protected file, a 404 may be the parent's way to refuse.
    const disputed = given || (reply.statusCode === 404 && isOpen(request, held));
    return disputed && held.state === 'whole' && this.parts.verification.isProvenRight(held, request);
  }

  /** Records that the parent has this version for this client. Says whether the cache still has it to serve. */
  async confirm(held: Entry, request: CacheRequest): Promise<boolean> {
    const { store, verification, verdicts } = this.parts;
    // The back end that answered may lag, or the file may have changed and kept its date and size.
    const inDoubt =
      held.state === 'whole' && (request.kind !== 'package' || (request.checksum ?? held.doubted));
    if (inDoubt && (await verification.isProvenWrong(held, request))) store.remove(held);
    verdicts.given(request);
    const restricted = held.restricted && request.credential !== undefined;
    store.update(held, { checkedAt: Date.now(), doubted: false, restricted });
    return this.heldAt(held.path) === held;
  }

  /** The version that clients get now, which may still be on its way. */
  heldAt(path: string): Entry | undefined {
    const entry = this.parts.transfers.of(path)?.entry ?? this.parts.store.get(path);
    return entry?.state === 'absent' ? undefined : entry;
  }

  from(entry: Entry, status: CacheStatus): Answer {
    const transfer = this.parts.transfers.of(entry.path);
    return transfer?.entry === entry
      ? { from: 'transfer', transfer, status: 'SHARED' }
      : { from: 'store', entry, status };
  }
}
