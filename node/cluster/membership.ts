import { Mutex } from 'async-mutex';
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Engine } from '../../adapters/engine/engine';
import type { DriverName } from '../../model/clusters/drivers';
import { hasQuorum, healthOf } from '../../model/clusters/quorum';
import type {
  Dismissal,
  FencingToken,
  Health,
  MemberReport,
  MemberStatus,
} from '../../model/clusters/reports';
import { BeachheadError } from '../../model/errors';
import { HelperContainers } from '../containers/helper-containers';
import { MemberContainers } from '../containers/member-containers';
import type { ClusterDriver } from './driver';
import { KubeadmDriver } from './kubeadm/driver';
import { MemberStateFile } from './membership-file';
import { SwarmDriver } from './swarm/driver';

const ARCHIVES_OF_A_KIND = 2;

export type ArchiveReason = 'leaving' | 'no-contact' | 'recovery' | 'backup';

/** This host's part in a cluster. The worker's steps and its own watch both go through here, one change at a time. */
export class Membership {
  readonly memberState: MemberStateFile;
  readonly containers: MemberContainers;
  readonly helpers: HelperContainers;
  readonly drivers: Record<DriverName, ClusterDriver> & { kubeadm: KubeadmDriver };
  /** The server's last word, which is all that an agent knows of it. */
  health: Health | undefined;
  private readonly changing = new Mutex();
  private leaderlessSince: number | undefined;

  constructor(
    engine: Engine,
    private readonly directory: string,
  ) {
    this.memberState = new MemberStateFile(directory);
    this.containers = new MemberContainers(engine, directory);
    this.helpers = new HelperContainers(engine);
    this.drivers = {
      swarm: new SwarmDriver(engine, this.helpers),
      kubeadm: new KubeadmDriver(this.helpers, directory),
    };
  }

  async observe(driver: DriverName): Promise<MemberReport> {
    const observation = await this.drivers[driver].observe();
    const { held, consensus } = observation;
    if (consensus) await this.memberState.change({ followed: consensus.generation });
    const { made, followed = 0 } = (await this.memberState.read()) ?? {};

    // Counted from when this worker first saw it, so a restart makes it shorter and never longer.
    const leaderless = held?.role === 'manager' && !hasQuorum(observation);
    this.leaderlessSince = leaderless ? (this.leaderlessSince ?? performance.now()) : undefined;
    return {
      ...observation,
      followed,
      madeFor:
        held && made && (made.clusterId ?? held.clusterId) === held.clusterId ? made.incarnation : undefined,
      leaderlessFor: this.leaderlessSince && Math.round(performance.now() - this.leaderlessSince),
    };
  }

  async status(): Promise<MemberStatus | undefined> {
    const memberState = await this.memberState.read();
    if (!memberState || memberState.dismissed) return undefined;
    const report = await this.observe(memberState.driver);
    const { held, consensus } = report;
    return {
      name: memberState.cluster,
      role: held?.role,
      membership: held ? 'member' : 'none',
      generation: memberState.generation,
      ...(held?.role === 'manager' ? healthOf(consensus?.peers ?? []) : this.health),
      ...report,
    };
  }

  /** Runs a step, unless a newer generation or membership has overtaken it. */
  fenced<Value>(order: FencingToken, step: (driver: ClusterDriver) => Promise<Value>): Promise<Value> {
    return this.changing.runExclusive(async () => {
      if (await this.memberState.accept(order)) return step(this.drivers[order.driver]);
      throw new BeachheadError(
        'Unavailable',
        `This step is for generation ${order.generation} of ${order.cluster}, and this host has moved on.`,
      );
    });
  }

  /** Does nothing while a step runs: that may have stopped the control plane on purpose, and the watch must go on. */
  async repair(driver: DriverName, found: MemberReport): Promise<void> {
    if (found.held?.role !== 'manager' || this.changing.isLocked()) return;
    await this.changing.runExclusive(() => this.drivers[driver].repair(found));
  }

  /** Call it within `fenced`. Nothing is erased that has not been archived. `stillWanted` is asked just before the end. */
  async leave(order: FencingToken, stillWanted: (report: MemberReport) => boolean): Promise<void> {
    const wanted = async (): Promise<boolean> => {
      const report = await this.observe(order.driver);
      return report.held !== undefined && stillWanted(report);
    };
    if (!(await wanted())) return;
    await this.archive(order, 'leaving');
    if (!(await wanted())) return;
    await this.drivers[order.driver].leave();
    await this.memberState.change({ followed: 0, made: undefined });
  }

  /** The membership ends here too: the root's key and the role's containers go. */
  dismiss({ enrolledAt, leave }: Dismissal): Promise<void> {
    return this.changing.runExclusive(async () => {
      const memberState = await this.memberState.read();
      if (memberState?.enrolledAt !== enrolledAt || memberState.dismissed) return;
      await this.containers.converge({ containers: {} });
      if (leave !== undefined) await this.leave(memberState, ({ held }) => held?.clusterId === leave);
      // What stays is the operator's from now on.
      await this.memberState.change({ dismissed: true, made: undefined });
    });
  }

  /** Keeps the newest few for each cluster, generation and reason, so that a link which often drops pushes out no others. */
  async archive({ driver }: FencingToken, reason: ArchiveReason): Promise<string> {
    const { held, followed } = await this.observe(driver);
    const kind = `${held?.clusterId ?? 'unknown'}-g${followed}-${reason}-`;
    // With milliseconds, or a backup could overwrite the archive that another is uploading.
    const name = `${kind}${new Date().toISOString().replace(/[-:.Z]/g, '')}.tar.gz`;
    await this.drivers[driver].archive(this.pathOfArchive(name));
    const ofKind = (await readdir(this.pathOfArchive(''))).filter((each) => each.startsWith(kind)).sort();
    for (const old of ofKind.slice(0, -ARCHIVES_OF_A_KIND)) await rm(this.pathOfArchive(old));
    return name;
  }

  pathOfArchive(name: string): string {
    return join(this.directory, 'cluster', 'archives', name);
  }

  /** Where a backup is kept while it arrives from the server. */
  get downloads(): string {
    return join(this.directory, 'cluster', 'downloads');
  }

  /** Lends a path in the volume for an archive that is only read, and not kept. */
  async withScratchFile<Value>(use: (path: string) => Promise<Value>): Promise<Value> {
    const path = join(this.directory, 'cluster', 'in-transit.tar.gz');
    return use(path).finally(() => rm(path, { force: true }));
  }
}
