/** What the parent's answers say about who may have which file. */
import { LRUCache } from 'lru-cache';
import { discard } from '../../adapters/system/http-client';
import { isGiven } from '../../model/proxies/cache/content';
import { lacksPassword, type Wanted } from '../../model/proxies/cache/requests';
import type { Authorisations } from './authorisations';
import type { FileReply } from './bodies';
import type { Revalidation } from './revalidation';
import type { Entry, Store } from './store';
import type { Transfers } from './transfers';
import { CutOff, forPath, type CacheRequest, type Upstream } from './upstream';

export interface VerdictParts {
  store: Store;
  authorisations: Authorisations;
  upstream: Upstream;
  revalidation: Revalidation;
  transfers: Transfers;
  /** For how long cached metadata and authorisations stay usable while the parent is unreachable. */
  offline: number;
}

export class Verdicts {
  /** For each channel, the path that the parent last gave out. */
  private readonly lastGiven = new LRUCache<string, string>({ max: 10_000 });

  constructor(private readonly parts: VerdictParts) {}

  allows(wanted: Wanted, entry: Entry, lifetime?: number): boolean {
    return isOpen(wanted, entry) || this.parts.authorisations.timeLeft(wanted, lifetime) > 0;
  }

  hasAccepted(wanted: Wanted): boolean {
    return this.parts.authorisations.timeLeft(wanted, this.parts.offline) > 0;
  }

  lacksLogin({ path, credential, channel }: Wanted): boolean {
    return (
      lacksPassword(credential) && channel === undefined && this.parts.store.get(path)?.restricted === true
    );
  }

  /** The entry that may be served while the parent is unreachable, if there is one. */
  staleEntry(wanted: Wanted): Entry | undefined {
    const { store, offline } = this.parts;
    const entry = store.get(wanted.path);
    if (!entry || !this.allows(wanted, entry, offline)) return undefined;
    const immutable = wanted.kind === 'package' && entry.state === 'whole';
    return immutable || Date.now() - entry.checkedAt < offline ? entry : undefined;
  }

  given(wanted: Wanted): void {
    if (wanted.credential !== undefined || wanted.channel !== undefined)
      this.parts.authorisations.accept(wanted);
    if (wanted.channel !== undefined) this.lastGiven.set(wanted.channel, wanted.path);
  }

  /** Takes the reply to a GET. Throws `Unreachable` if a refusal turns out to be an outage. */
  async record(request: CacheRequest, reply: FileReply): Promise<void> {
    const { statusCode } = reply;
    if (isGiven(request, reply)) this.given(request);
    else if (statusCode === 404) this.absent(request);
    else if (statusCode >= 300 && statusCode < 400 && request.channel === undefined)
      this.parts.authorisations.refuse(request);
    else if (statusCode === 401 || statusCode === 403)
      await this.refused(request).catch((error: unknown) => {
        discard(reply);
        throw error;
      });
  }

  private async refused(request: CacheRequest): Promise<void> {
    const { store, authorisations } = this.parts;
    const entry = store.get(request.path);
    if (request.channel !== undefined && this.hasAccepted(request)) {
      await this.throwIfCutOff(request, request.channel);
      if (entry?.state !== 'whole' && (await this.stillOpens(request, request.channel))) {
        this.absent(request);
        return;
      }
    }
    authorisations.refuse(request);
    if (entry && !request.credential) store.update(entry, { restricted: true });
  }

  private absent(wanted: Wanted): void {
    const { store, transfers, offline } = this.parts;
    const { path } = wanted;
    const entry = store.get(path);
    const now = Date.now();
    if (entry?.state === 'absent') store.update(entry, { checkedAt: now });
    // Some servers answer 404 to unauthorised clients, so an anonymous client's 404 must not evict a restricted file.
    else if (!entry || this.allows(wanted, entry, offline))
      transfers.create({ path, state: 'absent', version: {}, date: now, restricted: false, checkedAt: now });
  }

  /** Uyuni's own proxy answers 403 to every token while it is cut off. It tells the cause only to a request with none. */
  private async throwIfCutOff(request: CacheRequest, channel: string): Promise<void> {
    const tokenless = { ...forPath(request, `${channel}/repodata/no-such-file`), credential: undefined };
    try {
      discard(await this.parts.upstream.get(tokenless));
    } catch (error) {
      if (error instanceof CutOff) throw error;
    }
  }

  /** It also answers 403 for paths that it does not route. So the token is tried on a file that the channel has. */
  private async stillOpens(request: CacheRequest, channel: string): Promise<boolean> {
    const { store, revalidation } = this.parts;
    const held = store.get(this.lastGiven.get(channel) ?? '');
    if (held?.state !== 'whole') return false;
    const reply = await revalidation.byGet(forPath(request, held.path), { held }).catch(() => undefined);
    if (typeof reply === 'object') discard(reply);
    return reply === 'unchanged' || reply?.form === 'right';
  }
}

export function isOpen({ channel }: Wanted, { restricted }: Entry): boolean {
  return !restricted && channel === undefined;
}
