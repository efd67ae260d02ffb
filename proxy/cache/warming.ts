import { discard } from '../../adapters/system/http-client';
import type { Pacer } from '../../adapters/system/pacer';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { isInChannel, kindOf, wantedBy, type Headers } from '../../model/proxies/cache/requests';
import type { Survey, WarmSpec } from '../../model/proxies/jobs';
import { bytesPerSecond } from '../../model/values/link-policy';
import type { Cache } from './cache';
import { CatalogueReader, type Catalogue } from './catalogue';
import { costOf, fileOf, type Store } from './store';
import { UnusableDownload } from './transfer';

/** Enough to hide a distant parent's delay between small files. */
const DOWNLOADS_AT_ONCE = 3;
const MAX_FAILURES_REPORTED = 10;

export interface WarmJob extends Omit<WarmSpec, 'ticket'> {
  token?: string;
}

/** One warming of this proxy's cache. It can be repeated: what is there already is not fetched. */
export class Warming {
  private readonly failures: string[] = [];

  constructor(
    private readonly parts: { cache: Cache; store: Store; pacer: Pacer },
    private readonly job: WarmJob,
    private readonly cancelled: AbortSignal,
  ) {}

  /** Only metadata crosses the link. */
  async survey(): Promise<Survey> {
    return this.count(await this.readCatalogue());
  }

  async fill(): Promise<Survey> {
    const catalogue = await this.readCatalogue();
    if (!this.count(catalogue).fits) return this.count(catalogue);
    // What we hold already must not be evicted to make room for the rest.
    for (const path of catalogue.keys()) this.parts.store.touch(path);

    const ending = new AbortController();
    const { until } = this.job;
    const closing = until === undefined ? [] : [AbortSignal.timeout(Math.max(0, until - Date.now()))];
    const signal = AbortSignal.any([this.cancelled, ending.signal, ...closing]);
    const queue = catalogue.entries();
    const work = async (): Promise<void> => {
      for (const [path, size] of queue) if (!signal.aborted) await this.fetch(path, size, signal);
    };
    try {
      await Promise.all(Array.from({ length: DOWNLOADS_AT_ONCE }, work));
    } catch (error) {
      if (!closing.some(({ aborted }) => aborted)) throw error;
    } finally {
      ending.abort();
    }
    return this.count(catalogue);
  }

  private async readCatalogue(): Promise<Catalogue> {
    const reader = new CatalogueReader((path) => this.obtain(path, this.cancelled), this.job.architectures);
    for (const repository of this.job.repos) await reader.add(decodeURIComponent(repository));
    return reader.catalogue;
  }

  /**
   * A file that the parent refuses is recorded and skipped. An unreachable parent is thrown, for the caller to retry.
   */
  private async fetch(path: string, size: number, signal: AbortSignal): Promise<void> {
    const { store } = this.parts;
    const held = store.get(path);
    if (this.has(path, size) && kindOf(path) === 'package' && !held?.doubted) return;
    if (held && !this.has(path, size)) store.remove(held);
    try {
      if ((await this.obtain(path, signal)) === undefined) this.failures.push(`The parent lacks ${path}.`);
      else if (!this.has(path, size))
        this.failures.push(`${path} does not have the size that its repository states.`);
    } catch (error) {
      if (!hasCode(error, 'ParentRefused') && !(error instanceof UnusableDownload)) throw error;
      this.failures.push(messageOf(error));
    }
  }

  private async obtain(path: string, signal: AbortSignal): Promise<string | undefined> {
    const spelling = path.split('/').map(encodeURIComponent).join('/');
    const wanted = wantedBy('GET', ...this.withToken(spelling));
    if (!wanted) throw new BeachheadError('ParentRefused', `${path} is not a path that the proxy caches.`);
    const { bandwidth } = this.job;
    const pace = async (bytes: number): Promise<void> => {
      if (bandwidth !== undefined) await this.parts.pacer.pace(bytes, bytesPerSecond(bandwidth), signal);
    };
    const headers = { 'user-agent': 'beachhead-warming' };
    const answer = await this.parts.cache.answer({ ...wanted, headers, background: { signal, pace } });
    if (answer.from !== 'parent')
      return fileOf(answer.from === 'store' ? answer.entry : answer.transfer.entry);

    discard(answer.reply);
    const { statusCode } = answer.reply;
    if (statusCode === 404) return undefined;
    const cause =
      statusCode === 200
        ? 'There is no room in the cache or on its disk for'
        : `The parent answers ${statusCode}${[401, 403].includes(statusCode) ? ', so a valid --token-secret is needed,' : ''} for`;
    throw new BeachheadError('ParentRefused', `${cause} ${path}.`);
  }

  private withToken(spelling: string): [target: string, headers: Headers] {
    const { token } = this.job;
    if (token === undefined) return [spelling, {}];
    if (isInChannel(spelling) || !token.includes(':'))
      return [`${spelling}?${encodeURIComponent(token)}`, {}];
    return [spelling, { authorization: `Basic ${Buffer.from(token).toString('base64')}` }];
  }

  private has(path: string, size: number): boolean {
    const entry = this.parts.store.get(path);
    return entry?.state === 'whole' && (size === 0 || entry.version.size === size);
  }

  private count(catalogue: Catalogue): Survey {
    const sum = (sizes: number[]): number => sizes.reduce((total, size) => total + size, 0);
    const sizes = [...catalogue.values()];
    const missing = [...catalogue].filter(([path, size]) => !this.has(path, size)).map(([, size]) => size);
    return {
      files: sizes.length,
      bytes: sum(sizes),
      missingFiles: missing.length,
      missingBytes: sum(missing),
      fits: sum(sizes.map(costOf)) <= this.parts.store.limit,
      failures: this.failures.slice(0, MAX_FAILURES_REPORTED).map((failure) => failure.slice(0, 1000)),
    };
  }
}
