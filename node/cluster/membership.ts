import { Mutex } from 'async-mutex';
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Engine } from '../../adapters/engine/engine';
import type { DriverName } from '../../model/clusters/drivers';
import { hasQuorum, quorumOf } from '../../model/clusters/quorum';
import type {
  Dismissal,
  FencingToken,
  QuorumStatus,
  MemberReport,
  MemberStatus,
} from '../../model/clusters/reports';
import { BeachheadError } from '../../model/errors';
import { HelperContainers } from '../containers/helper-containers';
import { MemberContainers } from '../containers/member-containers';
import type { ClusterDriver } from './driver';
import { KubeadmDriver } from './kubeadm/driver';
import { MemberStateFile } from './membership-file';
import { MoveDetector } from './moves';
import { SwarmDriver } from './swarm/driver';

const ARCHIVES_OF_A_KIND = 2;

export type ArchiveReason = 'leaving' | 'no-contact' | 'recovery' | 'backup';

/** This host's cluster membership. Activities and `ClusterWatch` both change it through here, one change at a time. */
export class Membership {
  readonly memberState: MemberStateFile;
  readonly containers: MemberContainers;
  readonly helpers: HelperContainers;
  readonly drivers: Record<DriverName, ClusterDriver> & { kubeadm: KubeadmDriver };
  /** The cluster's quorum, as the server last reported it. An agent has no other source for it. */
  quorum: QuorumStatus | undefined;
  private readonly changing = new Mutex();
  private readonly moves: MoveDetector;
  private leaderlessSince: number | undefined;

  constructor(
    engine: Engine,
    private readonly directory: string,
  ) {
    this.memberState = new MemberStateFile(directory);
    this.moves = new MoveDetector(this.memberState);
    this.containers = new MemberContainers(engine, directory);
    this.helpers = new HelperContainers(engine);
    this.drivers = {
      swarm: new SwarmDriver(engine, this.helpers),
      kubeadm: new KubeadmDriver(this.helpers, directory),
    };
  }

  async observe(driver: DriverName): Promise<MemberReport> {
    const observation = await this.drivers[driver].observe();
    const { consensus } = observation;
    if (consensus) await this.memberState.change({ followed: consensus.generation });
    const { made, advertise, followed = 0 } = (await this.memberState.read()) ?? {};
    const held = observation.held && { ...observation.held, address: observation.held.address ?? advertise };

    // Measured from when this worker first saw no leader, so a restart can only make it too short, never too long.
    const leaderless = held?.role === 'manager' && !hasQuorum(observation);
    this.leaderlessSince = leaderless ? (this.leaderlessSince ?? performance.now()) : undefined;
    return {
      ...observation,
      held,
      moved: await this.moves.look(held?.address, this.drivers[driver]),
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
      ...(held?.role === 'manager' ? quorumOf(consensus?.peers ?? []) : this.quorum),
      ...report,
    };
  }

  /** Runs a step, unless its fencing token is older than a generation or membership that this host has seen. */
  fenced<Value>(token: FencingToken, step: (driver: ClusterDriver) => Promise<Value>): Promise<Value> {
    return this.changing.runExclusive(async () => {
      if (await this.memberState.accept(token)) return step(this.drivers[token.driver]);
      throw new BeachheadError(
        'Unavailable',
        `This step is for generation ${token.generation} of ${token.cluster}, and this host has moved on.`,
      );
    });
  }

  /**
   * Skipped while a step runs, because the step may have stopped the control plane on purpose. It does not wait for the
   * step either, because `ClusterWatch` must keep reporting.
   */
  async repair(driver: DriverName, found: MemberReport): Promise<void> {
    if (found.held?.role !== 'manager' || this.changing.isLocked()) return;
    await this.changing.runExclusive(() => this.drivers[driver].repair(found));
  }

  /**
   * Archives the host's state, then leaves the cluster. Call it within `fenced`. Archiving takes time, so `stillWanted`
   * is asked again just before the state is erased.
   */
  async leave(token: FencingToken, stillWanted: (report: MemberReport) => boolean): Promise<void> {
    const wanted = async (): Promise<boolean> => {
      const report = await this.observe(token.driver);
      return report.held !== undefined && stillWanted(report);
    };
    if (!(await wanted())) return;
    await this.archive(token, 'leaving');
    if (!(await wanted())) return;
    await this.drivers[token.driver].leave();
    await this.memberState.change({ followed: 0, made: undefined, advertise: undefined });
  }

  /** Ends the membership on this host, and removes its copy of the root CA's key and its role's containers. */
  dismiss({ enrolledAt, leave }: Dismissal): Promise<void> {
    return this.changing.runExclusive(async () => {
      const memberState = await this.memberState.read();
      if (memberState?.enrolledAt !== enrolledAt || memberState.dismissed) return;
      await this.containers.converge({ containers: {} });
      if (leave !== undefined) await this.leave(memberState, ({ held }) => held?.clusterId === leave);
      // Any cluster that remains on the host now counts as the operator's, and not as one that Beachhead made.
      await this.memberState.change({ dismissed: true, made: undefined });
    });
  }

  /**
   * Archives the host's state. The newest few are kept for each cluster, generation and reason, so that the many
   * "no-contact" archives of a poor link do not displace the others.
   */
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

  /** Runs `use` with a path in the volume for a temporary archive, which is deleted afterwards. */
  async withScratchFile<Value>(use: (path: string) => Promise<Value>): Promise<Value> {
    const path = join(this.directory, 'cluster', 'in-transit.tar.gz');
    return use(path).finally(() => rm(path, { force: true }));
  }
}
