import { Mutex } from 'async-mutex';
import { join } from 'node:path';
import type { Engine } from '../../adapters/engine/engine';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { BeachheadError, messageOf } from '../../model/errors';
import { LOOK_EVERY } from '../../model/nodes/healing';
import { keptProxy, type KeptProxy } from '../../model/nodes/kept-proxy';
import type { ProxyObservation } from '../../model/nodes/observations';
import { LABEL } from '../../model/sites/engine';
import { EngineWatch, type Listing } from './engine-watch';
import { KeptFiles } from './kept-files';
import { ProxyWatch, type WatchParts } from './proxy-watch';
import { RepairLog } from './repair-log';
import type { RoleWatch } from './role-watch';

/** Keeps what should run on this node running. It needs neither the server nor an identity. */
export class Healer {
  readonly repairs: RepairLog;
  readonly engineWatch: EngineWatch;
  /** Each session sets this, since only a session can reach the store. */
  fetchImage: WatchParts['fetchImage'] = () =>
    Promise.reject(new BeachheadError('Unavailable', 'The node has not reached the server.'));
  private readonly parts: WatchParts;
  private readonly watches = new Map<string, ProxyWatch>();
  // When a link drops, Temporal retries a step whose first attempt may still be running.
  private readonly changing = new Mutex();
  private started: Promise<void> | undefined;
  private roleLook: Promise<void> | undefined;
  private roleFailure: string | undefined;

  constructor(
    engine: Engine,
    directory: string,
    private readonly roles: RoleWatch,
    private readonly log: Log,
  ) {
    this.repairs = new RepairLog(directory, log);
    this.engineWatch = new EngineWatch(engine);
    this.parts = {
      engine,
      log,
      repairs: this.repairs,
      files: new KeptFiles(join(directory, 'proxies'), keptProxy),
      fetchImage: (image, signal) => this.fetchImage(image, signal),
    };
  }

  get isChanging(): boolean {
    return this.changing.isLocked();
  }

  /** The proxies that should run here, of any fleet. */
  get proxies(): { kept: KeptProxy; seen: ProxyObservation }[] {
    return [...this.watches.values()].flatMap(({ kept, seen }) => (kept ? [{ kept, seen }] : []));
  }

  /** Resolves once what is kept has been read and looked at. Before that, a report would be wrong. */
  ready(): Promise<void> {
    return (this.started ??= this.start());
  }

  async run(stop: AbortSignal, afterLook: () => void): Promise<void> {
    await this.ready();
    while (!stop.aborted) {
      const next = performance.now() + LOOK_EVERY;
      await this.look();
      afterLook();
      await pause(Math.max(0, next - performance.now()), stop);
    }
  }

  /** Runs an operation's work on the node's proxies, one at a time. Repairs go on meanwhile. */
  async exclusively<Value>(work: () => Promise<Value>): Promise<Value> {
    await this.ready();
    return this.changing.runExclusive(work);
  }

  /** Call it within `exclusively`. It waits for a repair of this proxy, and allows none until `work` has ended. */
  change<Value>(fqdn: string, work: (watch: ProxyWatch) => Promise<Value>): Promise<Value> {
    const watch = this.watchOf(fqdn);
    return watch.change(() => work(watch));
  }

  linkIsBack(): void {
    for (const watch of this.watches.values()) watch.retrySoon();
  }

  private async start(): Promise<void> {
    await this.repairs.load();
    for (const kept of await this.parts.files.all()) this.watchOf(kept.fqdn).kept = kept;
    await this.look();
  }

  private async look(): Promise<void> {
    const listing = await this.engineWatch.look();
    if (listing) {
      this.lookAtRoles(listing);
      const named = listing.containers.flatMap(({ labels }) => labels[LABEL.fqdn] ?? []);
      for (const fqdn of named) this.watchOf(fqdn);
      for (const [fqdn, watch] of this.watches)
        if (!named.includes(fqdn) && watch.isUnusedSince(listing.askedAt)) this.watches.delete(fqdn);
    }
    await Promise.all([...this.watches.values()].map((watch) => watch.look(listing)));
  }

  /** Not awaited, since a pull may take long. A failure that repeats is logged once. */
  private lookAtRoles(listing: Listing): void {
    this.roleLook ??= this.roles
      .look(listing, this.repairs)
      .catch((error: unknown) => {
        if (this.roleFailure !== messageOf(error)) this.log.warn(messageOf(error));
        this.roleFailure = messageOf(error);
      })
      .finally(() => (this.roleLook = undefined));
  }

  private watchOf(fqdn: string): ProxyWatch {
    const watch = this.watches.get(fqdn) ?? new ProxyWatch(fqdn, this.parts);
    this.watches.set(fqdn, watch);
    return watch;
  }
}
