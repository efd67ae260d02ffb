import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import pMap from 'p-map';
import type { Pacer } from '../../adapters/system/pacer';
import { attempt, invalid, messageOf } from '../../model/errors';
import type { NeededFile } from '../../model/proxies/cache/needed-files';
import { isIndex } from '../../model/proxies/cache/repositories';
import { isForwarded, notForwarded } from '../../model/proxies/forwarding';
import type { Survey, WarmSpec } from '../../model/proxies/jobs';
import { IMAGE_PREFIX, notMirrored } from '../../model/proxies/registry/requests';
import { bytesPerSecond } from '../../model/values/link-policy';
import type { CacheSettings } from '../configuration';
import { FILES } from '../layout';
import type { Mirror } from '../registry/mirror';
import type { Cache } from './cache';
import { CatalogueReader, type Catalogue } from './catalogue';
import type { ImageLinks } from './image-links';
import { costOf, type Store } from './store';
import { UnusableDownload } from './transfer';
import { describeFailure, Refusal, WarmFiles, type Finding } from './warm-files';

/** Enough to hide a distant parent's delay between small files. */
const DOWNLOADS_AT_ONCE = 3;
const MAX_FAILURES_REPORTED = 10;
const MAX_MESSAGE_LENGTH = 1000;
/** A repository that is republished during a warming is read again, but not for ever. */
const MAX_ROUNDS = 3;

export interface WarmJob extends Omit<WarmSpec, 'ticket'> {
  token?: string;
}

interface WarmingParts {
  cache: Cache;
  store: Store;
  imageLinks: ImageLinks;
  mirror: Mirror | undefined;
  pacer: Pacer;
  site: Pick<CacheSettings, 'parent' | 'fqdn' | 'forwarded'>;
}

/** One reading of the repositories, and what has become of each file. */
interface Round {
  catalogue: Catalogue;
  files: WarmFiles;
  findings: Map<NeededFile, Finding>;
  /** Ends its downloads. */
  ending: AbortController;
}

/** One warming of this proxy's cache. It can be repeated: what is there already is not fetched. */
export class Warming {
  constructor(
    private readonly parts: WarmingParts,
    private readonly job: WarmJob,
    private readonly cancelled: AbortSignal,
  ) {}

  /** Only indexes, package lists and images' manifests cross the link. */
  async survey(): Promise<Survey> {
    return this.count(await this.inspect(), []);
  }

  async fill(): Promise<Survey> {
    for (let rounds = 1; ; rounds++) {
      const round = await this.inspect();
      const before = this.count(round, []);
      if (!before.fits) return before;
      const failures = await this.fetchMissing(round);
      // A failure ends the warming, so none is reported while a later window can still fetch other files.
      if (!failures) return this.count(round, []);
      const republished = round.files.lost().some(({ path }) => isIndex(path));
      if (!republished || rounds === MAX_ROUNDS)
        return this.count(round, [...round.catalogue.problems, ...failures]);
    }
  }

  private async inspect(): Promise<Round> {
    const { mirror, pacer, site } = this.parts;
    const { token, bandwidth, architectures } = this.job;
    const isImage = (source: string): boolean => source.startsWith(IMAGE_PREFIX);
    const repos = this.job.repos.filter((each) => !isImage(each));
    const images = this.job.repos.filter(isImage).map((each) => each.slice(IMAGE_PREFIX.length));
    if (!mirror && images[0] !== undefined) throw invalid(notMirrored(site.fqdn, images[0]));
    const closed = repos.find((repo) => site.forwarded && !isForwarded(repo, site.forwarded));
    if (closed !== undefined) throw invalid(`${closed}: ${notForwarded(site.fqdn)}`);
    const ending = new AbortController();
    const signal = AbortSignal.any([this.cancelled, ending.signal]);
    const pace = async (bytes: number): Promise<void> => {
      if (bandwidth !== undefined) await pacer.pace(bytes, bytesPerSecond(bandwidth), signal);
    };
    const files = new WarmFiles(this.parts, token, { signal, pace });
    const isOwnName = ownNames(site.fqdn);
    const reader = new CatalogueReader(files, { parent: site.parent, isOwnName }, architectures);
    const catalogue = await reader.read(repos.map(decodeURIComponent));
    // With a repository in the job, the token is the parent's, and no registry may see it.
    const login = repos.length === 0 ? token : undefined;
    const imageJob = { images, architectures, login, isOwnName, background: { signal, pace } };
    catalogue.files.push(...((await mirror?.partsOf(imageJob)) ?? []));

    const findings = new Map<NeededFile, Finding>();
    const inspect = async (needed: NeededFile): Promise<void> => {
      findings.set(needed, await files.inspect(needed).catch(asFinding));
    };
    await pMap(catalogue.files, inspect, { concurrency: DOWNLOADS_AT_ONCE, signal });
    return { catalogue, files, findings, ending };
  }

  /** Returns why files could not be fetched, or undefined if the time ran out. */
  private async fetchMissing({ files, findings, ending }: Round): Promise<string[] | undefined> {
    const { until } = this.job;
    const end = (): void => {
      ending.abort();
    };
    const closing =
      until === undefined ? undefined : setTimeout(end, Math.min(until - Date.now(), 2 ** 31 - 1));
    const failures: string[] = [];
    const fetch = async ([needed, before]: [NeededFile, Finding]): Promise<void> => {
      if (!isLacking(needed, before)) return;
      const finding = await files.fetch(needed).catch(asFinding);
      findings.set(needed, finding);
      if (isLacking(needed, finding)) failures.push(describeFailure(needed, finding));
    };
    try {
      const signal = AbortSignal.any([this.cancelled, ending.signal]);
      await pMap(findings, fetch, { concurrency: DOWNLOADS_AT_ONCE, signal });
      return failures;
    } catch (error) {
      if (!ending.signal.aborted) throw error;
      return undefined;
    } finally {
      clearTimeout(closing);
      end();
    }
  }

  private count({ catalogue, files, findings }: Round, failures: string[]): Survey {
    const counted = [...findings].filter(
      ([needed, finding]) => finding.state === 'held' || isLacking(needed, finding),
    );
    const lacking = counted.filter(([, { state }]) => state !== 'held');
    const sizes = (all: typeof counted): number[] =>
      all.map(([{ forms }, finding]) => ('form' in finding ? finding.form : forms[0])?.size ?? 0);
    const missing = [...sizes(lacking), ...files.lost().map(({ version }) => version.size ?? 0)];
    const held = [...files.used.values()].map(({ version }) => version.size ?? 0);
    const warning = catalogue.problems[0] ?? catalogue.warnings[0];
    return {
      files: counted.length,
      bytes: sum(sizes(counted)),
      // A problem counts as a missing file, so that the cache is not called ready.
      missingFiles: missing.length + catalogue.problems.length,
      missingBytes: sum(missing),
      fits: sum([...held, ...sizes(lacking)].map(costOf)) <= this.parts.store.limit,
      failures: failures.slice(0, MAX_FAILURES_REPORTED).map((each) => each.slice(0, MAX_MESSAGE_LENGTH)),
      warning: warning?.slice(0, MAX_MESSAGE_LENGTH),
    };
  }
}

function isLacking({ optional }: NeededFile, finding: Finding): boolean {
  return finding.state !== 'held' && !(optional && finding.state === 'absent');
}

/** A file that the parent refuses or spoils is recorded and skipped. An unreachable parent is thrown, to be retried. */
function asFinding(error: unknown): Finding {
  if (!(error instanceof Refusal || error instanceof UnusableDownload)) throw error;
  return { state: 'failed', reason: messageOf(error) };
}

/** The proxy's other names are known only from its certificate. */
function ownNames(fqdn: string): (hostname: string) => boolean {
  const certificate = attempt(() => new X509Certificate(readFileSync(FILES.tls)));
  return (hostname) =>
    hostname === fqdn ||
    (isIP(hostname)
      ? certificate?.checkIP(hostname)
      : certificate?.checkHost(hostname, { wildcards: false })) !== undefined;
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
