import { basename } from 'node:path';
import { discard } from '../../adapters/system/http-client';
import { firstOf, pause } from '../../adapters/system/waiting';
import { checksumIn, SMALL_FILE } from '../../model/proxies/cache/freshness';
import { isIndex } from '../../model/proxies/cache/repositories';
import { withCookie } from '../../model/proxies/cache/requests';
import { SECOND } from '../../model/values/quantities';
import { textReply, type FileReply } from './bodies';
import type { Checksums } from './checksums';
import { matchesItsIndex } from './coherence';
import type { Answer, Fetcher } from './fetcher';
import { Unreachable, type Parent } from './parent';
import { describes, type Revalidation } from './revalidation';
import type { Entry, Store } from './store';
import { WrongChecksum } from './transfer';
import { NotTheFile, type CacheRequest } from './upstream';
import type { Verdicts } from './verdicts';

/** How long a client waits for the parent's answer when the cache has a stale copy that it could serve instead. */
export const PARENT_TIMEOUT = { whileUp: 8 * SECOND, whileDown: SECOND };

/** Another of the parent's back ends may have the right content. */
const TRIES_FOR_CHECKSUM = 3;

const NEVER = new AbortController().signal;

export interface CacheParts {
  store: Store;
  parent: Parent;
  revalidation: Revalidation;
  checksums: Checksums;
  verdicts: Verdicts;
  fetcher: Fetcher;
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

  /**
   * Each installation reads its tree under a code of its own, so its files are kept by their checksums. The parent's
   * HEAD is also its yes to that code. Gives nothing if the file has no checksum, and so cannot be cached.
   */
  async answerByChecksum(request: CacheRequest, headOnly: boolean): Promise<Answer | undefined> {
    const { store, revalidation } = this.parts;
    const reply = await revalidation.byHead(request);
    const checksum = reply && checksumIn(reply.headers);
    if (!checksum) return undefined;
    // No request can name this path, and a credential keeps nginx from serving it by itself.
    const path = `/ty/;${checksum.hex}/${basename(request.path)}`;
    const entry = store.get(path);
    if (entry?.state !== 'whole')
      return this.onlineOrStale(
        { ...request, path, checksum, credential: { ...request.credential } },
        headOnly,
      );
    store.touch(path);
    return { from: 'store', entry, status: 'REVALIDATED' };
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
    const { fetcher, revalidation, verdicts } = this.parts;
    const arrivedAt = Date.now();
    let outdated: Entry | undefined;
    let { checksum } = request;
    let waited = false;
    for (;;) {
      const held = fetcher.heldAt(request.path);
      if (held && held !== outdated && verdicts.allows(request, held)) {
        if (request.kind === 'package' && !held.doubted) return fetcher.from(held, 'HIT');
        if (held.checkedAt > arrivedAt) return fetcher.from(held, 'REVALIDATED');
      }
      const opening = this.opening.get(request.path);
      if (opening) {
        await opening.catch(unlessNotTheFile);
        waited = true;
        continue;
      }
      // If the GET that we waited for cached nothing, all waiters ask in parallel. Taking turns, they would queue behind
      // one another just to learn of a 404.
      if (!headOnly && !waited && held === outdated) return this.open({ ...request, checksum });

      waited = false;
      const found = await this.askParent(request, async () => {
        const reply = await revalidation.byHead(request);
        return reply ?? fetcher.get(request, headOnly);
      });
      if ('from' in found) return found;
      if (held && (await describes(found, held, request)) && (await fetcher.confirm(held, request)))
        return fetcher.from(held, 'REVALIDATED');
      if (headOnly) return { from: 'parent', reply: found, method: 'HEAD' };
      checksum = checksumIn(found.headers);
      outdated = held && this.parts.store.holds(held) ? held : undefined;
    }
  }

  private open(request: CacheRequest): Promise<Answer> {
    const opening = this.parts.fetcher.get(request, false).finally(() => this.opening.delete(request.path));
    this.opening.set(request.path, opening);
    return opening;
  }

  private askParent(
    request: CacheRequest,
    ask: () => Promise<Answer | FileReply>,
  ): Promise<Answer | FileReply> {
    const { parent, verdicts } = this.parts;
    const asking = ask();
    return request.background || !verdicts.staleEntry(request) ? asking : unlessSlow(parent, asking, letGo);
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

/** A dead link takes long to time out, so stop waiting early. The work goes on, and its answer is still recorded. */
export function unlessSlow<Found>(
  parent: Pick<Parent, 'state' | 'url'>,
  asking: Promise<Found>,
  onLate: (found: Found) => void,
): Promise<Found> {
  return firstOf(NEVER, [
    () => asking,
    async (signal) => {
      await pause(parent.state.reachable ? PARENT_TIMEOUT.whileUp : PARENT_TIMEOUT.whileDown, signal);
      if (!signal.aborted) asking.then(onLate, () => undefined);
      throw new Unreachable(504, parent.state.problem ?? `The parent ${parent.url.host} does not answer.`);
    },
  ]);
}

function unlessNotTheFile(error: unknown): undefined {
  if (error instanceof NotTheFile) return undefined;
  throw error;
}

function challenge({ message }: Unreachable): FileReply {
  const reply = textReply(401, `${message} The cached copy needs a login.`);
  return { ...reply, headers: { ...reply.headers, 'www-authenticate': 'Basic realm="repository"' } };
}

export function letGo(found: Answer | FileReply): void {
  if ('from' in found && found.from === 'parent') discard(found.reply);
}
