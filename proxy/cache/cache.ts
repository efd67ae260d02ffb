import { discard } from '../../adapters/system/http-client';
import { firstOf, pause } from '../../adapters/system/waiting';
import { isGiven } from '../../model/proxies/cache/content';
import { SMALL_FILE } from '../../model/proxies/cache/freshness';
import { isIndex } from '../../model/proxies/cache/repositories';
import { withCookie } from '../../model/proxies/cache/requests';
import { SECOND } from '../../model/values/quantities';
import { textReply, type FileReply } from './bodies';
import type { Checksums } from './checksums';
import { matchesItsIndex } from './coherence';
import { Unreachable, type Parent } from './parent';
import { isUnchanged, type Revalidation } from './revalidation';
import type { Entry, Store } from './store';
import { WrongChecksum, type Transfer } from './transfer';
import type { Transfers } from './transfers';
import { NotTheFile, type CacheRequest } from './upstream';
import type { Verdicts } from './verdicts';
import type { Verification } from './verification';

/** How long a client waits for the parent's answer when the cache has a stale copy that it could serve instead. */
const PARENT_TIMEOUT = { whileUp: 8 * SECOND, whileDown: SECOND };

/** Another of the parent's back ends may have the right content. */
const TRIES_FOR_CHECKSUM = 3;

const NEVER = new AbortController().signal;

export type CacheStatus = 'HIT' | 'REVALIDATED' | 'SHARED' | 'STALE' | 'MISS';

export type Answer =
  | { from: 'store'; entry: Entry; status: CacheStatus }
  | { from: 'transfer'; transfer: Transfer; status: CacheStatus }
  /** The parent's own reply, which is passed on uncached. With `HEAD`, it has no body. */
  | { from: 'parent'; reply: FileReply; method: 'GET' | 'HEAD' };

export interface CacheParts {
  store: Store;
  parent: Parent;
  revalidation: Revalidation;
  checksums: Checksums;
  verification: Verification;
  verdicts: Verdicts;
  transfers: Transfers;
}

/** Decides where each request is answered from. */
export class Cache {
  /** Paths whose GET has been sent and not answered yet. Others wait for that rather than send their own. */
  private readonly opening = new Map<string, Promise<unknown>>();

  constructor(private readonly parts: CacheParts) {}

  /** With `headOnly`, nothing is stored. */
  async answer(request: CacheRequest, headOnly = false): Promise<Answer> {
    // A load balancer's cookie is no credential, so a cookie counts as one only where the parent refuses without it.
    const member = withCookie(request);
    if (!member) return this.onlineOrStale(request, headOnly);
    if (!this.parts.verdicts.hasAccepted(member)) {
      const answer = await this.onlineOrStale(request, headOnly).catch(unlessNotTheFile);
      if (answer && (answer.from !== 'parent' || ![401, 403, 404].includes(answer.reply.statusCode)))
        return answer;
      if (answer) discard(answer.reply);
    }
    return this.onlineOrStale(member, headOnly);
  }

  private async onlineOrStale(request: CacheRequest, headOnly: boolean, tries = 1): Promise<Answer> {
    const { store, checksums, verdicts } = this.parts;
    try {
      return await this.whenWhole(await this.online(request, headOnly), request);
    } catch (error) {
      if (error instanceof WrongChecksum && tries < TRIES_FOR_CHECKSUM && request.kind !== 'package')
        return this.onlineOrStale(request, headOnly, tries + 1);
      if (!(error instanceof Unreachable) || request.background) throw error;
      const entry = verdicts.staleEntry(request);
      // zypper and wget send their login only after a 401.
      if (!entry && verdicts.lacksLogin(request) && !(error instanceof NotTheFile))
        return { from: 'parent', reply: challenge(error), method: 'GET' };
      if (!entry) throw error;
      if (
        entry.state === 'absent' ||
        request.kind === 'package' ||
        (await matchesItsIndex(store, checksums, entry))
      )
        return { from: 'store', entry, status: 'STALE' };
      throw new Unreachable(
        error.status,
        `${error.message} The cached copy does not match its repository's index.`,
        error,
      );
    }
  }

  private async online(request: CacheRequest, headOnly: boolean): Promise<Answer> {
    const { revalidation, verdicts } = this.parts;
    const arrivedAt = Date.now();
    let outdated: Entry | undefined;
    let waited = false;
    for (;;) {
      const held = this.heldAt(request.path);
      if (held && held !== outdated && verdicts.allows(request, held)) {
        if (request.kind === 'package' && !held.doubted) return this.from(held, 'HIT');
        if (held.checkedAt > arrivedAt) return this.from(held, 'REVALIDATED');
      }
      const opening = this.opening.get(request.path);
      if (opening) {
        await opening.catch(unlessNotTheFile);
        waited = true;
        continue;
      }
      // If the GET that we waited for cached nothing, all waiters ask in parallel. Taking turns, they would queue behind
      // one another just to learn of a 404.
      if (!headOnly && !waited && held === outdated) return this.open(request);

      waited = false;
      const found = await this.unlessSlow(request, async () => {
        const reply = await revalidation.byHead(request);
        return reply ?? this.get(request, headOnly);
      });
      if ('from' in found) return found;
      if (held && isUnchanged(held, found, request) && (await this.confirm(held, request)))
        return this.from(held, 'REVALIDATED');
      if (headOnly) return { from: 'parent', reply: found, method: 'HEAD' };
      outdated = held && this.parts.store.holds(held) ? held : undefined;
    }
  }

  private open(request: CacheRequest): Promise<Answer> {
    const opening = this.get(request, false).finally(() => this.opening.delete(request.path));
    this.opening.set(request.path, opening);
    return opening;
  }

  /** Asks the parent with a GET, which alone can refuse a client, declare a file gone, or bring a new version. */
  private async get(request: CacheRequest, headOnly: boolean): Promise<Answer> {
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
      if (!(error instanceof NotTheFile) || (!request.credential && request.channel === undefined))
        throw error;
      reply = textReply(403, error.message);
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

  /** Whether what the cache holds stands, in spite of a reply that brings a file or says that there is none. */
  private async isOverruled(reply: FileReply, request: CacheRequest): Promise<boolean> {
    const { verification, verdicts } = this.parts;
    const held = this.heldAt(request.path);
    if (!held) return false;
    const given = isGiven(request, reply);
    // Another client's GET may have begun to bring the same version meanwhile.
    if (given && isUnchanged(held, reply, request)) return true;
    const disputed = given || (reply.statusCode === 404 && verdicts.allows(request, held));
    return disputed && held.state === 'whole' && verification.isProvenRight(held, request);
  }

  /** Records that the parent has this version for this client. Says whether the cache still has it to serve. */
  private async confirm(held: Entry, request: CacheRequest): Promise<boolean> {
    const { store, verification, verdicts } = this.parts;
    // The back end that answered may lag, or the file may have changed and kept its date and size.
    const inDoubt = request.kind === 'package' ? held.doubted : held.state === 'whole';
    if (inDoubt && (await verification.isProvenWrong(held, request))) store.remove(held);
    verdicts.given(request);
    const restricted = held.restricted && request.credential !== undefined;
    store.update(held, { checkedAt: Date.now(), doubted: false, restricted });
    return this.heldAt(held.path) === held;
  }

  /** A dead link takes long to time out, so stop waiting early. The work goes on, and its answer is still recorded. */
  private unlessSlow(
    request: CacheRequest,
    ask: () => Promise<Answer | FileReply>,
  ): Promise<Answer | FileReply> {
    const { parent, verdicts } = this.parts;
    const asking = ask();
    if (request.background || !verdicts.staleEntry(request)) return asking;
    return firstOf(NEVER, [
      () => asking,
      async (signal) => {
        await pause(parent.state.reachable ? PARENT_TIMEOUT.whileUp : PARENT_TIMEOUT.whileDown, signal);
        if (!signal.aborted) asking.then(letGo, () => undefined);
        throw new Unreachable(504, parent.state.problem ?? `The parent ${parent.url.host} does not answer.`);
      },
    ]);
  }

  private heldAt(path: string): Entry | undefined {
    const entry = this.parts.transfers.of(path)?.entry ?? this.parts.store.get(path);
    return entry?.state === 'absent' ? undefined : entry;
  }

  private from(entry: Entry, status: CacheStatus): Answer {
    const transfer = this.parts.transfers.of(entry.path);
    return transfer?.entry === entry
      ? { from: 'transfer', transfer, status: 'SHARED' }
      : { from: 'store', entry, status };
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

function unlessNotTheFile(error: unknown): undefined {
  if (error instanceof NotTheFile) return undefined;
  throw error;
}

function challenge({ message }: Unreachable): FileReply {
  const reply = textReply(401, `${message} The cached copy needs a login.`);
  return { ...reply, headers: { ...reply.headers, 'www-authenticate': 'Basic realm="repository"' } };
}

function letGo(found: Answer | FileReply): void {
  if ('from' in found && found.from === 'parent') discard(found.reply);
}
