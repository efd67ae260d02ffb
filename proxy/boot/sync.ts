import { Mutex } from 'async-mutex';
import { unpackManifest } from '../../adapters/boot/manifests';
import type { GatewayClient } from '../../adapters/gateway/client';
import type { Downloads } from '../../adapters/gateway/downloads';
import { resuming } from '../../adapters/gateway/resuming';
import { sha256 } from '../../adapters/pki/digest';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { planRanges, type BlobRange, type WantedFile } from '../../model/boot/fetching';
import { bootTerms, type BootOutcome, type BootSyncRequest, type BootTerms } from '../../model/boot/sync';
import { attempt, BeachheadError, hasCode, isOutageOf, messageOf } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { PROXY_CHECK_IN_INTERVAL, type ServedTree } from '../../model/proxies/status';
import { bytesPerSecond, nextSpan } from '../../model/values/link-policy';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { countOf, formatTime } from '../../model/values/text';
import type { BootSettings } from '../configuration';
import { askCache } from '../control';
import { redirectionFor } from './redirection';
import { digestOf, type Trees } from './trees';

const REQUESTS_AT_ONCE = 4;

type Moved = Pick<BootOutcome, 'files' | 'bytes'>;

/** The connections to the server, which last for one worker session. */
export interface Link {
  gateway: GatewayClient;
  downloads: Downloads;
}

/** Keeps the proxy's tree equal to the newest snapshot. */
export class BootSync {
  /** Why the tree is out of date, if it is. */
  problem: string | undefined;

  private readonly oneAtATime = new Mutex();
  private totals = { operation: '', files: 0, bytes: 0 };

  constructor(
    private readonly settings: BootSettings,
    private readonly trees: Trees,
    private readonly log: Log,
  ) {}

  get served(): ServedTree | undefined {
    const state = this.trees.state();
    return (
      state && { snapshot: state.snapshot, files: state.files, since: new Date(state.builtAt).toISOString() }
    );
  }

  /** Syncs for a workflow. The tree is rebuilt even if its snapshot is current, which repairs any tampering. */
  syncNow(link: Link, request: BootSyncRequest, signal: AbortSignal): Promise<BootOutcome> {
    return this.oneAtATime.runExclusive(() => {
      if (this.totals.operation !== request.operation)
        this.totals = { operation: request.operation, files: 0, bytes: 0 };
      return this.sync(link, request, this.totals, signal);
    });
  }

  /** Syncs unprompted, so that a new container, or one that missed a workflow, catches up by itself. */
  async syncPeriodically(link: Link, signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      try {
        const { resumesAt = Infinity } = await this.oneAtATime.runExclusive(() =>
          this.sync(link, undefined, { files: 0, bytes: 0 }, signal),
        );
        failures = 0;
        await pause(Math.min(PROXY_CHECK_IN_INTERVAL, Math.max(resumesAt - Date.now(), SECOND)), signal);
      } catch (error) {
        const permanent = error instanceof BeachheadError && !error.transient;
        await pause(permanent ? PROXY_CHECK_IN_INTERVAL : Math.min(2 ** failures++ * SECOND, MINUTE), signal);
      }
    }
  }

  /** Deletes files of earlier trees once their grace period is over. It runs with or without the server. */
  async dropExpired(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      this.trees.dropExpired(Date.now());
      await pause(10 * SECOND, stop);
    }
  }

  private async sync(
    link: Link,
    request: BootSyncRequest | undefined,
    moved: Moved,
    signal: AbortSignal,
  ): Promise<BootOutcome> {
    try {
      const resumesAt = await this.converge(link, request, moved, signal);
      this.problem =
        resumesAt === undefined
          ? undefined
          : `Newer boot files wait for the window, at ${formatTime(resumesAt)}.`;
      return { snapshot: this.trees.state()?.snapshot, files: moved.files, bytes: moved.bytes, resumesAt };
    } catch (error) {
      signal.throwIfAborted();
      this.problem = `The boot files could not be brought up to date. ${messageOf(error)}`;
      // The worker logs an outage once, and this is tried every minute.
      if (!isOutageOf('gateway', error)) this.log.warn(this.problem);
      if (hasCode(error, 'ENOSPC'))
        throw new BeachheadError('DiskFull', 'The cache volume is full. Enlarge it, or lower --max-cache.');
      throw error;
    }
  }

  /**
   * Installs the newest snapshot, then asks the server again, since a transfer may take days. If it must wait for a
   * transfer window, it returns the time at which that opens.
   */
  private async converge(
    link: Link,
    request: BootSyncRequest | undefined,
    moved: Moved,
    signal: AbortSignal,
  ): Promise<number | undefined> {
    let built: string | undefined;
    let failure: { snapshot: string; error: unknown } | undefined;
    for (;;) {
      const has = this.trees.state()?.snapshot;
      const terms = await link.gateway.post('/v1/boot-terms', { has }, bootTerms, signal);
      const { snapshot, window } = terms;
      if (snapshot === undefined || snapshot === built || (terms.inTurns && !request)) return undefined;
      if (snapshot === failure?.snapshot) throw failure.error;

      const span = window === undefined || request?.now ? undefined : nextSpan(window, Date.now());
      const closed = span !== undefined && span.from > Date.now();
      if (closed && has !== snapshot) return span.from;

      const closing = span && !closed ? [AbortSignal.timeout(span.until - Date.now())] : [];
      try {
        await this.installSnapshot(
          link,
          { ...terms, snapshot },
          request !== undefined,
          moved,
          AbortSignal.any([signal, ...closing]),
        );
        built = snapshot;
      } catch (error) {
        // The snapshot's blobs may have been garbage-collected. Fail only if the server names no newer snapshot.
        if (hasCode(error, 'NotFound')) failure = { snapshot, error };
        else if (signal.aborted || !closing.some(({ aborted }) => aborted)) throw error;
      }
    }
  }

  private async installSnapshot(
    { downloads }: Link,
    terms: BootTerms & { snapshot: string },
    rebuild: boolean,
    moved: Moved,
    signal: AbortSignal,
  ): Promise<void> {
    const { trees } = this;
    const state = trees.state();
    const held = trees.manifestBlob();
    const same = held !== undefined && sha256(held) === terms.snapshot;
    const blob = same
      ? held
      : await downloads.bootManifest(terms.snapshot, trees.pool.pathOf(terms.snapshot), signal);
    const tree = unpackManifest(blob);
    const redirection = await redirectionFor(this.settings, terms, tree.serverNames);
    if (same && !rebuild && state?.names === digestOf(redirection)) return;

    const served = same ? tree : held && attempt(() => unpackManifest(held));
    const trusted = { digests: new Set(served?.files.map(({ digest }) => digest)), at: state?.builtAt ?? 0 };
    await resuming(signal, async (hasMoved) => {
      const wanted = await trees.pool.lacking(tree.files, trusted);
      trees.pool.requireRoom(wanted);
      const before = moved.bytes;
      await this.fetch(downloads, wanted, terms.bandwidth, moved, signal).finally(() => {
        if (moved.bytes > before) hasMoved();
      });
    });

    await trees.switchTo(blob, tree, redirection, Date.now());
    if (!same)
      this.log.info(`Serving ${countOf(tree.files.length, 'boot file')} of the snapshot ${terms.snapshot}`);
    await trees.clearUp(tree);
  }

  private async fetch(
    downloads: Downloads,
    wanted: WantedFile[],
    bandwidth: string | undefined,
    moved: Moved,
    outer: AbortSignal,
  ): Promise<void> {
    // Reading slowly would not limit the bandwidth, because sockets buffer megabytes. So each request asks for one
    // second's worth of bytes, and the requests are paced.
    const rate = bandwidth === undefined ? undefined : bytesPerSecond(bandwidth);
    const lists = planRanges(wanted, Math.floor(rate ?? MAX_BYTES.bootBlob)).values();
    const failed = new AbortController();
    const signal = AbortSignal.any([outer, failed.signal]);

    const fetchRange = async ({ shares, ...range }: BlobRange): Promise<void> => {
      if (rate !== undefined) await askCache('pace', { bytes: range.length, rate }, signal);
      await downloads.bootPiece(range, signal, (chunk) => {
        moved.bytes += chunk.length;
        for (let rest = chunk, [share] = shares; share && rest.length > 0; [share] = shares) {
          const bytes = rest.subarray(0, share.length);
          rest = rest.subarray(bytes.length);
          if (this.trees.pool.append(share.file, bytes)) moved.files += 1;
          if ((share.length -= bytes.length) === 0) shares.shift();
        }
      });
    };
    const work = async (): Promise<void> => {
      for (const ranges of lists) for (const range of ranges) await fetchRange(range);
    };

    // Wait for every download even after one fails, so that none still writes when the next try examines the files.
    await Promise.all(
      Array.from({ length: REQUESTS_AT_ONCE }, () =>
        work().catch((error: unknown) => {
          failed.abort(error);
        }),
      ),
    );
    signal.throwIfAborted();
  }
}
