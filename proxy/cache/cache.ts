import { discard, type Reply } from '../../adapters/system/http-client';
import { firstOf, pause } from '../../adapters/system/waiting';
import { compareVersions, SMALL_FILE, versionIn } from '../../model/proxies/cache/freshness';
import { isIndex } from '../../model/proxies/cache/repositories';
import type { Wanted } from '../../model/proxies/cache/requests';
import { SECOND } from '../../model/values/quantities';
import type { Authorisations } from './authorisations';
import { matchesItsIndex } from './coherence';
import { Unreachable, type Parent } from './parent';
import type { Entry, Store } from './store';
import { Transfer } from './transfer';
import type { CacheRequest, Transfers } from './transfers';

/** How long a client waits for the parent's answer when the cache has a stale copy that it could serve instead. */
const PARENT_TIMEOUT = { whileUp: 8 * SECOND, whileDown: SECOND };

const NEVER = new AbortController().signal;

export type CacheStatus = 'HIT' | 'REVALIDATED' | 'SHARED' | 'STALE' | 'MISS';

export type Answer =
  | { from: 'store'; entry: Entry; status: CacheStatus }
  | { from: 'transfer'; transfer: Transfer; status: CacheStatus }
  /** The parent's own reply, which is passed on uncached. */
  | { from: 'parent'; reply: Reply; method: 'GET' | 'HEAD' };

export interface CacheParts {
  store: Store;
  parent: Parent;
  authorisations: Authorisations;
  transfers: Transfers;
  /** For how long cached metadata and authorisations stay usable while the parent is unreachable. */
  offline: number;
}

/** Decides where each request is answered from. */
export class Cache {
  /** Paths whose GET has been sent and not answered yet. Others wait for that rather than send their own. */
  private readonly opening = new Map<string, Promise<unknown>>();

  constructor(private readonly parts: CacheParts) {}

  /** With `headOnly`, nothing is fetched. */
  async answer(cacheRequest: CacheRequest, headOnly = false): Promise<Answer> {
    try {
      return await this.whenWhole(await this.online(cacheRequest, headOnly), cacheRequest);
    } catch (error) {
      if (!(error instanceof Unreachable) || cacheRequest.background) throw error;
      const entry = this.staleEntry(cacheRequest);
      if (!entry) throw error;
      if (
        entry.state === 'absent' ||
        cacheRequest.kind === 'package' ||
        (await matchesItsIndex(this.parts.store, entry))
      )
        return { from: 'store', entry, status: 'STALE' };
      throw new Unreachable(
        error.status,
        `${error.message} The cached copy does not match its repository's index.`,
      );
    }
  }

  private async online(cacheRequest: CacheRequest, headOnly: boolean): Promise<Answer> {
    const { store, transfers } = this.parts;
    const { path } = cacheRequest;
    const arrivedAt = Date.now();
    let outdated: Entry | undefined;
    let waited = false;
    for (;;) {
      const transfer = transfers.of(path);
      const known = transfer?.entry ?? store.get(path);
      const found = (entry: Entry, status: CacheStatus): Answer =>
        transfer && entry.state === 'partial'
          ? { from: 'transfer', transfer, status: 'SHARED' }
          : { from: 'store', entry, status };

      if (known && known !== outdated && known.state !== 'absent' && this.isAuthorised(cacheRequest, known)) {
        if (cacheRequest.kind === 'package' && !known.doubted) return found(known, 'HIT');
        if (known.checkedAt > arrivedAt) return found(known, 'REVALIDATED');
      }
      const opening = this.opening.get(path);
      if (opening) {
        await opening;
        waited = true;
        continue;
      }
      // If the GET that we waited for cached nothing, all waiters send a HEAD in parallel. With a GET each, they would
      // queue behind one another just to learn of a 404.
      if (!headOnly && !waited && known === outdated) return this.open(cacheRequest);

      waited = false;
      const reply = await this.check(cacheRequest);
      if (reply.statusCode !== 200) return { from: 'parent', reply, method: 'HEAD' };
      if (known && isUnchanged(known, reply, cacheRequest)) {
        const restricted = known.restricted && cacheRequest.credential !== undefined;
        store.update(known, { checkedAt: Date.now(), doubted: false, restricted });
        if (store.holds(known)) return found(known, 'REVALIDATED');
      }
      if (headOnly) return { from: 'parent', reply, method: 'HEAD' };
      outdated = known && store.holds(known) ? known : undefined;
    }
  }

  private async open(cacheRequest: CacheRequest): Promise<Answer> {
    const opening = this.parts.transfers.begin(cacheRequest).then((begun): Answer => {
      const started = begun instanceof Transfer;
      this.recordAnswer(cacheRequest, started ? 200 : begun.statusCode);
      return started
        ? { from: 'transfer', transfer: begun, status: 'MISS' }
        : { from: 'parent', reply: begun, method: 'GET' };
    });
    const settled = opening.finally(() => this.opening.delete(cacheRequest.path));
    this.opening.set(cacheRequest.path, settled);
    return settled;
  }

  /** Asks the parent whether this client may have the file, and which version it has now. */
  private async check(cacheRequest: CacheRequest): Promise<Reply> {
    const { parent } = this.parts;
    const ask = async (method: string): Promise<Reply> => {
      const reply = await parent.fetch(cacheRequest, { method, headers: cacheRequest.headers });
      discard(reply);
      if (method === 'HEAD' && [405, 501].includes(reply.statusCode)) return ask('GET');
      this.recordAnswer(cacheRequest, reply.statusCode);
      return reply;
    };
    if (cacheRequest.background || !this.staleEntry(cacheRequest)) return ask('HEAD');
    // A dead link takes long to time out, so stop waiting early. The request goes on, and its answer is still recorded.
    return firstOf(NEVER, [
      () => ask('HEAD'),
      async (signal) => {
        await pause(parent.state.reachable ? PARENT_TIMEOUT.whileUp : PARENT_TIMEOUT.whileDown, signal);
        throw new Unreachable(504, parent.state.problem ?? `The parent ${parent.url.host} does not answer.`);
      },
    ]);
  }

  private recordAnswer(wanted: Wanted, status: number): void {
    const { store, authorisations, transfers } = this.parts;
    const { path, credential } = wanted;
    const entry = store.get(path);
    if (status === 200 && (credential !== undefined || wanted.channel !== undefined))
      authorisations.accept(wanted);
    if (status === 401 || status === 403) {
      authorisations.refuse(wanted);
      if (entry && !credential) store.update(entry, { restricted: true });
    }
    // Some servers answer 404 to unauthorised clients, so an anonymous client's 404 must not evict a restricted file.
    if (
      status === 404 &&
      (!entry || entry.state === 'absent' || this.isAuthorised(wanted, entry, this.parts.offline))
    ) {
      const now = Date.now();
      if (entry?.state === 'absent') store.update(entry, { checkedAt: now });
      else
        transfers.create({
          path,
          state: 'absent',
          version: {},
          date: now,
          restricted: false,
          checkedAt: now,
        });
    }
  }

  /** The entry that may be served while the parent is unreachable, if there is one. */
  private staleEntry(wanted: Wanted): Entry | undefined {
    const { store, offline } = this.parts;
    const entry = store.get(wanted.path);
    if (!entry || !this.isAuthorised(wanted, entry, offline)) return undefined;
    const immutable = wanted.kind === 'package' && entry.state === 'whole';
    return immutable || Date.now() - entry.checkedAt < offline ? entry : undefined;
  }

  private isAuthorised(wanted: Wanted, entry: Entry, lifetime?: number): boolean {
    const open = !entry.restricted && wanted.channel === undefined;
    return open || this.parts.authorisations.timeLeft(wanted, lifetime) > 0;
  }

  /**
   * Small files and indexes are sent only once they are complete. By then the file's Last-Modified is final, and a new
   * index has marked its repository's packages for revalidation.
   */
  private async whenWhole(answer: Answer, { kind, path, background }: CacheRequest): Promise<Answer> {
    if (answer.from !== 'transfer') return answer;
    const { transfer, status } = answer;
    if (!background) transfer.moveToForeground();
    const small = kind !== 'package' && (transfer.entry.version.size ?? Infinity) <= SMALL_FILE;
    if (!small && !isIndex(path) && !background) return answer;
    const failure = await transfer.ended;
    if (failure) throw failure;
    return { from: 'store', entry: transfer.entry, status };
  }
}

function isUnchanged(known: Entry, { headers }: Reply, { kind }: Wanted): boolean {
  const likeness = compareVersions(known.version, versionIn(headers));
  if (known.state === 'partial') return likeness !== 'different';
  const unsure = known.unsettled === true && kind !== 'package' && (known.version.size ?? 0) <= SMALL_FILE;
  return likeness === 'same' && !unsure;
}
