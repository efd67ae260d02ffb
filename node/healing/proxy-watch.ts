import { Mutex } from 'async-mutex';
import type { Container, Engine } from '../../adapters/engine/engine';
import type { PackedFile } from '../../adapters/formats/archive';
import type { Log } from '../../adapters/system/log';
import { hasCode, messageOf } from '../../model/errors';
import type { ImageSource } from '../../model/fleet/images';
import {
  afterChange,
  afterLook,
  afterRepair,
  containerStateOf,
  firstHistory,
  planProxyRepair,
  planUpkeep,
  type RepairPlan,
  type Sample,
} from '../../model/nodes/healing';
import {
  filesToKeep,
  isPlaced,
  isSameRevision,
  specIn,
  type ContainerSpec,
  type KeptProxy,
} from '../../model/nodes/kept-proxy';
import { MAX_DETAIL_LENGTH, type ProxyObservation } from '../../model/nodes/observations';
import { namesOf } from '../containers/proxy-layout';
import { askHealth, type HealthAnswer } from '../containers/proxy-probe';
import { unlessSlow, type Listing } from './engine-watch';
import type { KeptFiles } from './kept-files';
import {
  configurationIn,
  decoded,
  ensureHolder,
  isHolding,
  localImageOf,
  repairProxy,
} from './proxy-repairs';
import type { RepairLog } from './repair-log';

export interface WatchParts {
  engine: Engine;
  files: KeptFiles<KeptProxy>;
  repairs: RepairLog;
  log: Log;
  fetchImage: (image: ImageSource, signal: AbortSignal) => Promise<void>;
}

/** Watches one proxy, repairs it, and keeps the copy from which it is restored. */
export class ProxyWatch {
  kept: KeptProxy | undefined;
  private history = firstHistory(performance.now());
  private answer: HealthAnswer | undefined;
  private cause: string | undefined;
  /** Why the last repair failed. */
  private failure: string | undefined;
  private isFetching = false;
  private lastWarning: string | undefined;
  private readonly lock = new Mutex();
  private changedAt = -Infinity;
  private tendedAt = -Infinity;
  private task: Promise<void> | undefined;
  private dropped = new AbortController();

  constructor(
    private readonly fqdn: string,
    private readonly parts: WatchParts,
  ) {}

  get seen(): ProxyObservation {
    const fetching = this.isFetching ? 'Its image is gone too, and the node is fetching it.' : undefined;
    const detail = (fetching ?? this.failure ?? this.cause)?.slice(0, MAX_DETAIL_LENGTH);
    return { condition: this.history.condition, detail, links: this.answer?.links };
  }

  get placedFiles(): PackedFile[] {
    return this.kept?.files.filter(isPlaced).map(decoded) ?? [];
  }

  isUnusedSince(time: number): boolean {
    return !this.kept && !this.lock.isLocked() && this.changedAt < time;
  }

  /** Runs work that changes the proxy on the engine. No repair runs meanwhile, or acts on what was seen before. */
  change<Value>(work: () => Promise<Value>): Promise<Value> {
    return this.lock.runExclusive(() =>
      work().finally(() => {
        this.changedAt = performance.now();
        this.history = afterChange(this.history, this.changedAt);
      }),
    );
  }

  /**
   * Keeps the container that an operation has just proved. Call it within `change`. The copy is of the container and
   * not of the deployment: a container that has loaded a renewed certificate can read it only with its own tarball.
   * Returns warnings, since the proxy serves by then.
   */
  async keepProved(image: ImageSource): Promise<string[]> {
    try {
      const container = await this.parts.engine.container(namesOf({ fqdn: this.fqdn }).container);
      const spec = specIn(container?.labels);
      if (!container || !spec) return [];
      const sample = { at: performance.now(), answered: true, changing: true, setAside: false };
      this.note({ ...sample, container: 'running' }, await askHealth(spec.ports[0]));
      await this.keep(container, { ...spec, image });
      return [];
    } catch (error) {
      return [cannotKeep(error)];
    }
  }

  /** Call it within `change`, before anything is removed, so that a removal that is interrupted is not undone. */
  async drop(): Promise<void> {
    await this.parts.files.delete(this.fqdn);
    this.kept = undefined;
    this.dropped.abort();
    this.dropped = new AbortController();
  }

  /** A repair that has failed for want of the server need not wait out its delay. */
  retrySoon(): void {
    if (this.failure !== undefined) this.history = { ...this.history, notBefore: -Infinity };
  }

  async look(listing: Listing | undefined): Promise<void> {
    const fresh = listing && listing.askedAt > this.changedAt ? listing : undefined;
    const names = namesOf({ fqdn: this.fqdn });
    const [container, previous, holder] = [names.container, names.previous, names.holder].map((name) =>
      fresh?.containers.find((each) => each.name === name),
    );
    // The container comes first, since a change may have given it other ports.
    const spec = specIn(container?.labels) ?? this.kept ?? specIn(previous?.labels);
    if (!spec) return;

    const at = performance.now();
    const answer = await askHealth(spec.ports[0]);
    const { restartCount, lastLine } = container && !answer ? await this.examine(container) : {};
    if (this.changedAt > (fresh?.askedAt ?? at)) return;
    const sample: Sample = {
      at,
      answered: answer !== undefined,
      container: fresh ? containerStateOf(container) : 'unknown',
      restartCount,
      changing: this.lock.isLocked(),
      setAside: previous !== undefined,
    };
    this.note(sample, answer, lastLine);
    if (!fresh || sample.changing || this.task) return;

    // Nothing is awaited from the check above until the lock is taken, so no change can come in between.
    const { kept } = this;
    const repair = kept && planProxyRepair(this.history, sample, performance.now());
    const work = repair ? this.repair(kept, repair) : this.tend(previous ?? container, holder);
    // It runs beside the looks, so that the proxy is still probed and reported meanwhile.
    this.task = work.finally(() => (this.task = undefined));
  }

  private async examine({ name }: Container): Promise<{ restartCount?: number; lastLine?: string }> {
    const { engine } = this.parts;
    const [inspected, log] = await Promise.all([
      unlessSlow(engine.inspect(name)),
      unlessSlow(engine.logs(name, 1)),
    ]);
    return { restartCount: inspected?.RestartCount, lastLine: log?.trim() };
  }

  private note(sample: Sample, answer: HealthAnswer | undefined, lastLine?: string): void {
    this.history = afterLook(this.history, sample, performance.now());
    const { condition, silentSince } = this.history;
    if (condition !== 'crash-loop' && condition !== 'not-serving') this.cause = undefined;
    else if (lastLine) this.cause = `Its log ends: ${lastLine}`;
    // One failed probe leaves the last answer standing, as it does the condition.
    if (condition !== 'serving') this.answer = undefined;
    else if (silentSince === undefined) this.answer = answer;
    if (silentSince === undefined) this.failure = undefined;
  }

  /** Takes a container that an older worker started into care, and keeps the copy and the holder up to date. */
  private async tend(verified: Container | undefined, holder: Container | undefined): Promise<void> {
    const { kept } = this;
    const upkeep = planUpkeep({
      isKept: kept !== undefined,
      isHeld: kept !== undefined && isHolding(holder, kept),
      answered: this.history.silentSince === undefined,
      sinceLast: performance.now() - this.tendedAt,
    });
    if (!upkeep) return;
    this.tendedAt = performance.now();
    const spec = specIn(verified?.labels);
    try {
      await this.lock.runExclusive(async () => {
        if (upkeep === 'copy' && verified && spec) await this.keep(verified, spec);
        else if (kept) await ensureHolder(this.parts.engine, kept);
      });
    } catch (error) {
      this.warn(cannotKeep(error));
    }
  }

  private async keep(container: Container, spec: ContainerSpec): Promise<void> {
    const { engine, files } = this.parts;
    const before = this.kept && isSameRevision(this.kept, spec) ? this.kept : undefined;
    const found = await configurationIn(engine, container.name);
    const kept: KeptProxy = {
      ...spec,
      format: 1,
      // Labels do not say where in the store the image is.
      image: spec.image.archive ? spec.image : (before?.image ?? spec.image),
      files: before ? filesToKeep(before.files, found) : found,
    };
    this.kept = kept;
    await files.put(this.fqdn, kept).finally(() => ensureHolder(engine, kept));
  }

  private async repair(kept: KeptProxy, { action, message }: RepairPlan): Promise<void> {
    const { engine, repairs } = this.parts;
    const { cause, dropped } = this;
    try {
      const isDone = await this.change(async () => {
        if (action === 'recreate' && (await localImageOf(engine, kept)) === undefined) return false;
        await repairProxy(engine, kept, action);
        this.history = afterRepair(this.history, 'done', performance.now());
        this.failure = this.lastWarning = undefined;
        return true;
      });
      if (isDone) await repairs.add(cause === undefined ? message : `${message} ${cause}`, kept.fqdn);
      else await this.fetchImage(kept, dropped.signal);
    } catch (error) {
      if (dropped.signal.aborted) return;
      const outcome = hasCode(error, 'PortInUse') ? 'blocked' : 'failed';
      this.history = afterRepair(this.history, outcome, performance.now());
      this.failure = `The node cannot bring it back. ${messageOf(error)}`;
      this.warn(this.failure);
    }
  }

  /** Runs outside the lock, since it may take hours. The next look then creates the container. */
  private async fetchImage({ fqdn, image }: KeptProxy, signal: AbortSignal): Promise<void> {
    this.isFetching = true;
    try {
      await this.parts.fetchImage(image, signal);
    } catch (cause) {
      throw new Error(`Its image is gone, and could not be fetched: ${messageOf(cause)}`, { cause });
    } finally {
      this.isFetching = false;
    }
    await this.parts.repairs.add('The image was gone, so the node fetched it again.', fqdn);
  }

  private warn(message: string): void {
    if (message !== this.lastWarning) this.parts.log.warn(`${this.fqdn}: ${message}`);
    this.lastWarning = message;
  }
}

function cannotKeep(error: unknown): string {
  return `The node could not keep what it needs to restore the proxy, and will try again. ${messageOf(error)}`;
}
