import { Mutex } from 'async-mutex';
import { unpackManifest } from '../../adapters/boot/manifests';
import type { GatewayClient } from '../../adapters/gateway/client';
import type { Downloads } from '../../adapters/gateway/downloads';
import { sha256 } from '../../adapters/pki/digest';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { planRanges, type BlobRange, type WantedFile } from '../../model/boot/fetching';
import { bootTerms, type BootOrder, type BootOutcome, type BootTerms } from '../../model/boot/sync';
import { attempt, BeachheadError, hasCode, messageOf } from '../../model/errors';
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

/** The way to the server, which lasts for one of the worker's shifts. */
export interface Link {
  gateway: GatewayClient;
  downloads: Downloads;
}

/** Keeps the proxy's tree equal to the newest snapshot. */
export class BootSync {
  /** Why it is behind, if it is. */
  problem: string | undefined;

  private readonly oneAtATime = new Mutex();
  private tally = { operation: '', files: 0, bytes: 0 };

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

  /** It builds the tree anew even if it has that snapshot, which mends one that was tampered with. */
  fenced(link: Link, order: BootOrder, signal: AbortSignal): Promise<BootOutcome> {
    return this.oneAtATime.runExclusive(() => {
      if (this.tally.operation !== order.operation)
        this.tally = { operation: order.operation, files: 0, bytes: 0 };
      return this.sync(link, order, this.tally, signal);
    });
  }

  /** So that a new container, or one that missed a workflow, needs nobody to ask. */
  async keepUp(link: Link, signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      try {
        const { resumesAt = Infinity } = await this.oneAtATime.runExclusive(() =>
          this.sync(link, undefined, { files: 0, bytes: 0 }, signal),
        );
        failures = 0;
        await pause(Math.min(PROXY_CHECK_IN_INTERVAL, Math.max(resumesAt - Date.now(), SECOND)), signal);
      } catch (error) {
        const lasting = error instanceof BeachheadError && !error.transient;
        await pause(lasting ? PROXY_CHECK_IN_INTERVAL : Math.min(2 ** failures++ * SECOND, MINUTE), signal);
      }
    }
  }

  /** It needs no server. */
  async dropExpired(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      this.trees.dropExpired(Date.now());
      await pause(10 * SECOND, stop);
    }
  }

  private async sync(
    link: Link,
    order: BootOrder | undefined,
    moved: Moved,
    signal: AbortSignal,
  ): Promise<BootOutcome> {
    try {
      const resumesAt = await this.converge(link, order, moved, signal);
      this.problem =
        resumesAt === undefined
          ? undefined
          : `Newer boot files wait for the window, at ${formatTime(resumesAt)}.`;
      return { snapshot: this.trees.state()?.snapshot, files: moved.files, bytes: moved.bytes, resumesAt };
    } catch (error) {
      signal.throwIfAborted();
      this.problem = `The boot files could not be brought up to date. ${messageOf(error)}`;
      this.log.warn(this.problem);
      if (hasCode(error, 'ENOSPC'))
        throw new BeachheadError('DiskFull', 'The cache volume is full. Enlarge it, or lower --max-cache.');
      throw error;
    }
  }

  /** Returns when it can go on, if it must wait. It asks again at the end, since a transfer may take days. */
  private async converge(
    link: Link,
    order: BootOrder | undefined,
    moved: Moved,
    signal: AbortSignal,
  ): Promise<number | undefined> {
    let built: string | undefined;
    let failure: { snapshot: string; error: unknown } | undefined;
    for (;;) {
      const has = this.trees.state()?.snapshot;
      const terms = await link.gateway.post('/v1/boot-terms', { has }, bootTerms, signal);
      const { snapshot, window } = terms;
      if (snapshot === undefined || snapshot === built || (terms.inTurns && !order)) return undefined;
      if (snapshot === failure?.snapshot) throw failure.error;

      const span = window === undefined || order?.now ? undefined : nextSpan(window, Date.now());
      const closed = span !== undefined && span.from > Date.now();
      if (closed && has !== snapshot) return span.from;

      const closing = span && !closed ? [AbortSignal.timeout(span.until - Date.now())] : [];
      try {
        await this.bring(
          link,
          { ...terms, snapshot },
          order !== undefined,
          moved,
          AbortSignal.any([signal, ...closing]),
        );
        built = snapshot;
      } catch (error) {
        // Its blobs may have been collected, because newer snapshots have come.
        if (hasCode(error, 'NotFound')) failure = { snapshot, error };
        else if (signal.aborted || !closing.some(({ aborted }) => aborted)) throw error;
      }
    }
  }

  private async bring(
    { downloads }: Link,
    terms: BootTerms & { snapshot: string },
    anew: boolean,
    moved: Moved,
    signal: AbortSignal,
  ): Promise<void> {
    const { trees } = this;
    const state = trees.state();
    const held = trees.manifestBlob();
    const same = held !== undefined && sha256(held) === terms.snapshot;
    const blob = same ? held : await downloads.bootManifest(terms.snapshot, signal);
    const tree = unpackManifest(blob);
    const redirection = await redirectionFor(this.settings, [...terms.serverNames, ...tree.serverNames]);
    if (same && !anew && state?.names === digestOf(redirection)) return;

    const served = same ? tree : held && attempt(() => unpackManifest(held));
    const sound = { digests: new Set(served?.files.map(({ digest }) => digest)), at: state?.builtAt ?? 0 };
    const wanted = await trees.pool.lacking(tree.files, sound);
    trees.pool.requireRoom(wanted);
    await this.fetch(downloads, wanted, terms.bandwidth, moved, signal);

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
    // Reading slowly would not keep a cap, since sockets buffer megabytes. Asking for a second's worth does.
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

    // All must have stopped writing before the next try looks at what is held.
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
