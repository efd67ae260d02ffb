import { withGateway } from '../../adapters/gateway/client';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { isInOldCluster } from '../../model/clusters/quorum';
import { clusterNews, order, type ClusterNews, type MemberReport } from '../../model/clusters/reports';
import { hasCode, messageOf } from '../../model/errors';
import { CHECK_IN_INTERVAL } from '../../model/nodes/record';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { CertificatesVolume } from '../join/certificates-volume';
import type { Membership } from './membership';
import type { MemberState } from './membership-file';

const LOOK_EVERY = 4 * SECOND;
const ARCHIVE_EVERY = 5 * MINUTE;

/** Tells the server how this host's cluster is, every minute and at each change, and heeds the answer. It needs no Temporal. */
export class ClusterWatch {
  private told = '';
  private due = 0;
  private readonly complaints = new Map<'look' | 'repair', string>();
  /** When the state was last archived, in this spell without contact. */
  private archivedAt = -Infinity;

  constructor(
    private readonly membership: Membership,
    private readonly volume: CertificatesVolume,
    private readonly log: Log,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    await this.membership.helpers.clear().catch(() => undefined);
    while (!stop.aborted) {
      await this.logFailure('look', this.look(stop));
      await pause(LOOK_EVERY, stop);
    }
  }

  /** A failure that repeats is logged once. */
  private async logFailure(task: 'look' | 'repair', work: Promise<void>): Promise<void> {
    try {
      await work;
      this.complaints.delete(task);
    } catch (error) {
      if (this.complaints.get(task) !== messageOf(error)) this.log.warn(messageOf(error));
      this.complaints.set(task, messageOf(error));
    }
  }

  private async look(stop: AbortSignal): Promise<void> {
    const memberState = await this.membership.memberState.read();
    if (!memberState || memberState.dismissed) return;
    const report = await this.membership.observe(memberState.driver);
    // A repair that fails must not keep the server from hearing of the cluster.
    await this.logFailure('repair', this.membership.repair(memberState.driver, report));
    const gist = JSON.stringify({ ...report, leaderlessFor: undefined, trouble: undefined });
    if (gist === this.told && performance.now() < this.due) return;
    this.told = gist;
    this.due = performance.now() + CHECK_IN_INTERVAL;

    if (report.leaderlessFor !== undefined) await this.archiveIfDue(memberState);
    const news = await this.checkIn(memberState, report, stop).catch(async (error: unknown) => {
      if (hasCode(error, 'Unavailable')) this.due = 0;
      if (report.held?.role === 'manager' && !stop.aborted) await this.archiveIfDue(memberState);
      throw error;
    });
    if (report.leaderlessFor === undefined) this.archivedAt = -Infinity;
    await this.heed(memberState, report, news);
  }

  private async checkIn(
    memberState: MemberState,
    report: MemberReport,
    stop: AbortSignal,
  ): Promise<ClusterNews> {
    const identity = await this.volume.readIdentity();
    if (!identity) return {};
    const body = { order: order.parse(memberState), report };
    return withGateway(identity.gateways, identity, (gateway) =>
      gateway.post('/v1/cluster/check-in', body, clusterNews, stop),
    );
  }

  /** If the cluster is recovered without this manager, Swarm erases its log as soon as the two meet again. */
  private async archiveIfDue(memberState: MemberState): Promise<void> {
    if (performance.now() - this.archivedAt < ARCHIVE_EVERY) return;
    this.archivedAt = performance.now();
    await this.membership
      .fenced(memberState, () => this.membership.archive(memberState, 'no-contact'))
      .catch((error: unknown) => {
        this.log.warn(messageOf(error));
      });
  }

  private async heed(
    memberState: MemberState,
    { held }: MemberReport,
    { dismissal, superseded, health }: ClusterNews,
  ): Promise<void> {
    this.membership.health = health;
    if (dismissal) {
      this.log.info(`No longer in the cluster ${memberState.cluster}`);
      await this.membership.dismiss(dismissal);
    } else if (superseded && held?.id === superseded.id && held.role === 'manager') {
      const { id, generation } = superseded;
      const newer = { ...order.parse(memberState), generation };
      if (memberState.generation < generation)
        this.log.info(
          `${memberState.cluster} was recovered without this host, and is at generation ${generation}`,
        );
      await this.membership.fenced(newer, () =>
        this.membership.leave(newer, (now) => now.held?.id === id && isInOldCluster(now, generation)),
      );
      this.due = 0;
    }
  }
}
