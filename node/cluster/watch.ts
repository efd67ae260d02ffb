import { withGateway } from '../../adapters/gateway/client';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { isInOldCluster } from '../../model/clusters/quorum';
import { clusterNews, order, type ClusterNews, type MemberReport } from '../../model/clusters/reports';
import { hasCode, messageOf } from '../../model/errors';
import { CHECK_IN_INTERVAL } from '../../model/nodes/contact';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { CertificatesVolume } from '../join/certificates-volume';
import type { Membership } from './membership';
import type { MemberState } from './membership-file';

const LOOK_EVERY = 4 * SECOND;
const ARCHIVE_EVERY = 5 * MINUTE;

/**
 * Reports this host's view of its cluster to the server, every minute and at each change, and acts on the reply. It
 * does not use Temporal.
 */
export class ClusterWatch {
  private lastReported = '';
  private due = 0;
  private readonly lastErrors = new Map<'look' | 'repair', string>();
  /** When the state was last archived, during the current loss of the leader or of the server. */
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
      this.lastErrors.delete(task);
    } catch (error) {
      if (this.lastErrors.get(task) !== messageOf(error)) this.log.warn(messageOf(error));
      this.lastErrors.set(task, messageOf(error));
    }
  }

  private async look(stop: AbortSignal): Promise<void> {
    const memberState = await this.membership.memberState.read();
    if (!memberState || memberState.dismissed) return;
    const report = await this.membership.observe(memberState.driver);
    // A repair that fails must not keep the server from hearing of the cluster.
    await this.logFailure('repair', this.membership.repair(memberState.driver, report));
    const summary = JSON.stringify({ ...report, leaderlessFor: undefined, trouble: undefined });
    if (summary === this.lastReported && performance.now() < this.due) return;
    this.lastReported = summary;
    this.due = performance.now() + CHECK_IN_INTERVAL;

    // Not awaited: a large archive, or a step that holds the membership, must not delay the news that quorum is lost.
    if (report.leaderlessFor !== undefined) void this.archiveIfDue(memberState);
    const news = await this.checkIn(memberState, report, stop).catch(async (error: unknown) => {
      if (hasCode(error, 'Unavailable')) this.due = 0;
      if (report.held?.role === 'manager' && !stop.aborted) await this.archiveIfDue(memberState);
      throw error;
    });
    if (report.leaderlessFor === undefined) this.archivedAt = -Infinity;
    await this.applyNews(memberState, report, news);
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

  /**
   * Archives a manager that is cut off. If the cluster is recovered without it, Swarm erases its log on reconnection.
   */
  private async archiveIfDue(memberState: MemberState): Promise<void> {
    if (performance.now() - this.archivedAt < ARCHIVE_EVERY) return;
    this.archivedAt = performance.now();
    await this.membership
      .fenced(memberState, () => this.membership.archive(memberState, 'no-contact'))
      .catch((error: unknown) => {
        this.log.warn(messageOf(error));
      });
  }

  private async applyNews(
    memberState: MemberState,
    { held }: MemberReport,
    { dismissal, superseded, health }: ClusterNews,
  ): Promise<void> {
    this.membership.quorum = health;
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
