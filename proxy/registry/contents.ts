/** Manifests and blobs by their digests. A registry's repositories share one copy of each. */
import { discard } from '../../adapters/system/http-client';
import type { Log } from '../../adapters/system/log';
import { versionIn } from '../../model/proxies/cache/freshness';
import { single, type Headers } from '../../model/proxies/cache/requests';
import { MAX_MANIFEST_SIZE } from '../../model/proxies/registry/manifests';
import type { ContentKind } from '../../model/proxies/registry/requests';
import { textReply, type FileReply } from '../cache/bodies';
import { digestOf } from '../cache/digests';
import type { Answer, CacheStatus } from '../cache/fetcher';
import { Unreachable } from '../cache/parent';
import type { Entry, Store } from '../cache/store';
import { UnusableDownload, WrongChecksum } from '../cache/transfer';
import { Transfers } from '../cache/transfers';
import type { CacheRequest } from '../cache/upstream';
import { NotTheContent, type Access, type Pull } from './access';
import { NotFound } from './refusals';
import type { Source } from './source';
import type { Question } from './upstream';

/** A base layer may be in any number of repositories. One that is dropped from the list costs a HEAD. */
const MAX_REPOSITORIES = 500;

export interface Content extends Pull {
  kind: ContentKind;
  digest: string;
}

interface Download extends CacheRequest {
  content: Content;
  login: string | undefined;
}

/** No request for a package can name a path with ";" in it. */
export function folderOf({ upstream }: Source): string {
  return `/v2/;${upstream.key}/`;
}

export function pathOf({ source, kind, digest }: Content): string {
  return `${folderOf(source)}${kind}/${digest}`;
}

export function wrongDigest({ source, digest }: Content): UnusableDownload {
  return new UnusableDownload(
    `What the registry ${source.upstream.url.host} sends for ${digest} has another digest.`,
  );
}

export class Contents {
  private readonly transfers: Transfers<Download>;
  /** Paths whose GET has been sent and not answered yet. Others wait for that rather than send their own. */
  private readonly opening = new Map<string, Promise<unknown>>();

  constructor(
    private readonly store: Store,
    private readonly access: Access,
    onFetched: (bytes: number) => void,
    log: Log,
  ) {
    const upstream = {
      get: ({ content, login }: Download, more: Headers, signal: AbortSignal) =>
        get(content, login, more, signal),
    };
    const verification = {
      isProvenWrong: async (entry: Entry, { content: { digest } }: Download): Promise<boolean> => {
        const [algorithm = '', hex] = digest.split(':');
        return (await digestOf(entry, algorithm)) !== hex;
      },
    };
    this.transfers = new Transfers(store, upstream, verification, onFetched, log);
  }

  /** The complete copy, if the client may have it without the registry being asked. */
  hit(content: Content): Entry | undefined {
    const entry = this.store.get(pathOf(content));
    if (!entry || !this.isAllowed(content, entry)) return undefined;
    this.store.touch(entry.path);
    return entry;
  }

  /** With `headOnly`, a missing blob is not fetched. */
  async answer(content: Content, headOnly = false): Promise<Answer> {
    const answer = await this.find(content, headOnly && content.kind === 'blobs');
    if (answer.from !== 'transfer') return answer;
    const { transfer, status } = answer;
    if (!content.background && !headOnly) transfer.moveToForeground();
    if (!content.background && content.kind === 'blobs') return answer;
    const failure = await transfer.ended;
    if (failure) throw failure instanceof WrongChecksum ? wrongDigest(content) : failure;
    return { from: 'store', entry: transfer.entry, status };
  }

  /** A range that goes to one client and is not kept. */
  fetchRange(content: Content, range: Headers, signal: AbortSignal): Promise<FileReply> {
    return this.access.ask(content, (login) => get(content, login, range, signal));
  }

  private async find(content: Content, headOnly: boolean): Promise<Answer> {
    const path = pathOf(content);
    for (;;) {
      const held = this.heldAt(path);
      const opening = this.opening.get(path);
      if (held) {
        const status = this.isAllowed(content, held) ? 'HIT' : await this.confirmOrStale(content, held);
        if (this.heldAt(path) !== held) continue;
        this.store.touch(path);
        const transfer = this.transfers.of(path);
        return transfer
          ? { from: 'transfer', transfer, status: 'SHARED' }
          : { from: 'store', entry: held, status };
      }
      if (headOnly) return this.describe(content);
      if (!opening) {
        const own = this.open(content).finally(() => this.opening.delete(path));
        this.opening.set(path, own);
        return own;
      }
      // A refusal was the other client's affair. After an outage, each client in turn would wait for its own timeout.
      await opening.catch((error: unknown) => {
        if (error instanceof Unreachable) throw error;
      });
    }
  }

  private heldAt(path: string): Entry | undefined {
    return this.transfers.of(path)?.entry ?? this.store.get(path);
  }

  /** Knowing a digest gives no right to its content, so a copy is served only in a repository that has it. */
  private isAllowed(content: Content, { repositories = [] }: Entry): boolean {
    return repositories.includes(content.repository) && this.access.timeLeft(content) > 0;
  }

  private async confirmOrStale(content: Content, held: Entry): Promise<CacheStatus> {
    const { source, background } = content;
    // An engine does not ask for a layer that it has from another image, so the proxy may know a layer only from that
    // other repository. A client that may read it there gains nothing by getting it here.
    const mayBeStale = (): boolean =>
      !background &&
      this.access.allowsInOutage(content) &&
      (held.repositories ?? []).some((repository) => this.access.allowsInOutage({ ...content, repository }));
    // A client can make a registry fail, so that must never spare its own login a check.
    const needsNoLogin = this.access.allowsInOutage({ ...content, login: undefined });
    if (
      source.hasJustFailed &&
      needsNoLogin &&
      held.repositories?.includes(content.repository) &&
      !background
    )
      return 'STALE';
    try {
      const confirming = this.confirm(content, held);
      await (mayBeStale() ? source.unlessSlow(confirming, () => undefined) : confirming);
      return 'REVALIDATED';
    } catch (error) {
      if (error instanceof Unreachable && mayBeStale()) return 'STALE';
      throw error;
    }
  }

  private async confirm(content: Content, held: Entry): Promise<void> {
    try {
      await this.access.ask(content, async (login) => {
        const headers = await content.source.upstream.describe(questionOf(content, login));
        const { size } = versionIn(headers);
        const hasSameSize = size !== undefined && size === (held.version.size ?? size);
        if (single(headers['docker-content-digest']) !== content.digest && !hasSameSize)
          throw new NotTheContent(content);
        this.access.accept(content, login);
      });
      this.addRepository(held, content);
    } catch (error) {
      // Some registries answer 404 to a client that may not look, which must not take the copy from those who may.
      if (error instanceof NotFound && this.access.allowsInOutage(content))
        this.store.update(held, {
          repositories: held.repositories?.filter((each) => each !== content.repository),
        });
      throw error;
    }
  }

  private async describe(content: Content): Promise<Answer> {
    const { upstream } = content.source;
    const headers = await this.access.ask(content, (login) => upstream.describe(questionOf(content, login)));
    return { from: 'parent', method: 'HEAD', reply: { ...textReply(200, ''), headers } };
  }

  private open(content: Content): Promise<Answer> {
    const path = pathOf(content);
    const begin = async (login: string | undefined): Promise<Answer> => {
      const reply = await get(content, login, this.transfers.resumption(path) ?? {});
      const { background } = content;
      const download: Download = {
        path,
        spelling: path,
        kind: 'metadata',
        headers: {},
        background,
        content,
        login,
      };
      const transfer = this.transfers.begin(download, reply);
      if (typeof transfer !== 'object') {
        if (reply.statusCode === 200) return { from: 'parent', reply, method: 'GET' };
        // The part that was held is gone, so the next GET asks for the whole.
        discard(reply);
        return begin(login);
      }
      this.addRepository(transfer.entry, content);
      void transfer.ended.then((failure) => {
        if (!failure) this.access.accept(content, login);
      });
      return { from: 'transfer', transfer, status: 'MISS' };
    };
    return this.access.ask(content, begin);
  }

  private addRepository(entry: Entry, { repository }: Content): void {
    const { repositories = [] } = entry;
    if (!repositories.includes(repository))
      this.store.update(entry, { repositories: [...repositories, repository].slice(-MAX_REPOSITORIES) });
  }
}

function questionOf({ repository, kind, digest }: Content, login: string | undefined): Question {
  return { repository, target: `${kind}/${digest}`, login };
}

/** The digest takes the place of the reply's own validators, so a transfer resumes whichever blob store answers. */
async function get(
  content: Content,
  login: string | undefined,
  more: Headers,
  signal?: AbortSignal,
): Promise<FileReply> {
  const { source, kind, digest } = content;
  const reply = await source.upstream.get(questionOf(content, login), more, signal);
  const headers = {
    etag: `"${digest}"`,
    'content-length': reply.headers['content-length'],
    'content-range': reply.headers['content-range'],
    'content-type': kind === 'manifests' ? reply.headers['content-type'] : undefined,
  };
  const isManifest =
    /json/.test(String(headers['content-type'])) && (versionIn(headers).size ?? 0) <= MAX_MANIFEST_SIZE;
  if (kind === 'blobs' || isManifest || reply.statusCode === 416)
    return { statusCode: reply.statusCode, headers, body: reply.body, form: 'unknown' };
  discard(reply);
  throw new NotTheContent(content);
}
