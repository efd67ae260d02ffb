/** Finds the manifest of a tag. The registry is asked each time, and its last answer is used during an outage. */
import { sha256 } from '../../adapters/pki/digest';
import { readCapped } from '../../adapters/system/streams';
import { attempt } from '../../model/errors';
import { single } from '../../model/proxies/cache/requests';
import { manifestIn, MAX_MANIFEST_SIZE } from '../../model/proxies/registry/manifests';
import { isDigest } from '../../model/proxies/registry/requests';
import { letGo } from '../cache/cache';
import type { Answer } from '../cache/fetcher';
import { Unreachable } from '../cache/parent';
import type { Entry, Store } from '../cache/store';
import { NotTheContent, type Access, type Pull } from './access';
import { folderOf, pathOf, type Contents } from './contents';
import { NotFound } from './refusals';

export interface Resolved {
  digest: string;
  answer: Answer;
}

export class Tags {
  constructor(
    private readonly store: Store,
    private readonly access: Access,
    private readonly contents: Contents,
  ) {}

  async resolve(pull: Pull, tag: string): Promise<Resolved> {
    const asking = this.current(pull, tag);
    if (pull.background || !this.lastSeen(pull, tag)) return asking;
    try {
      return await pull.source.unlessSlow(asking, ({ answer }) => {
        letGo(answer);
      });
    } catch (error) {
      const stale = error instanceof Unreachable && this.lastSeen(pull, tag);
      if (stale) return stale;
      throw error;
    }
  }

  /** An empty object, whose ETag is the manifest's digest. */
  recordOf(pull: Pull, tag: string): Entry | undefined {
    return this.store.get(recordPath(pull, tag));
  }

  private lastSeen(pull: Pull, tag: string): Resolved | undefined {
    const { store, access } = this;
    const record = this.recordOf(pull, tag);
    const digest = record?.version.etag;
    if (!record || digest === undefined || Date.now() - record.checkedAt >= access.offline) return undefined;
    const entry = store.get(pathOf({ ...pull, kind: 'manifests', digest }));
    if (!entry || !access.allowsInOutage(pull)) return undefined;
    for (const { path } of [record, entry]) store.touch(path);
    return { digest, answer: { from: 'store', entry, status: 'STALE' } };
  }

  private async current(pull: Pull, tag: string): Promise<Resolved> {
    const digest = await this.access
      .ask(pull, (login) => this.digestOf(pull, tag, login))
      .catch((error: unknown) => {
        const record = this.recordOf(pull, tag);
        if (record && error instanceof NotFound && this.access.allowsInOutage(pull))
          this.store.remove(record);
        throw error;
      });
    const answer = await this.contents.answer({ ...pull, kind: 'manifests', digest });
    if (answer.from !== 'store') return { digest, answer };
    this.remember(pull, tag, digest);
    return { digest, answer: answer.status === 'HIT' ? { ...answer, status: 'REVALIDATED' } : answer };
  }

  /** By HEAD, because Docker Hub counts each GET of a manifest against a site's allowance. */
  private async digestOf(pull: Pull, tag: string, login: string | undefined): Promise<string> {
    const { upstream } = pull.source;
    const question = { repository: pull.repository, target: `manifests/${tag}`, login };
    let digest = single((await upstream.describe(question))['docker-content-digest']);
    // The specification lets older registries leave the header out.
    if (digest === undefined || !isDigest(digest)) {
      const { body } = await upstream.get(question);
      const bytes = await readCapped(body, MAX_MANIFEST_SIZE, 'A manifest').catch(() => undefined);
      if (!bytes || !manifestIn(bytes.toString())) throw new NotTheContent(pull);
      digest = `sha256:${sha256(bytes)}`;
    }
    this.access.accept(pull, login);
    return digest;
  }

  private remember(pull: Pull, tag: string, digest: string): void {
    const { store } = this;
    const path = recordPath(pull, tag);
    const now = Date.now();
    const fields = { version: { etag: digest, size: 0 }, checkedAt: now };
    const record = store.get(path);
    store.touch(path);
    // A full disk must not fail a pull that needs nothing written.
    attempt(() => {
      if (record) store.update(record, fields);
      else {
        const repositories = [pull.repository];
        store.create({
          ...fields,
          path,
          state: 'whole',
          form: 'unknown',
          date: now,
          restricted: true,
          repositories,
        });
      }
    });
  }
}

/** Without the final mark, a tag such as "1.rpm" would be taken for a package. */
function recordPath({ source, repository }: Pull, tag: string): string {
  return `${folderOf(source)}tags/${encodeURIComponent(repository)}:${tag};`;
}
