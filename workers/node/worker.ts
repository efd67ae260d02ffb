import { nodeActivities, type NodeActivities } from '../../activities/node';
import type { Engine } from '../../adapters/engine/engine';
import { Downloads } from '../../adapters/gateway/downloads';
import { runWorkerSession } from '../../adapters/gateway/worker-session';
import type { Log } from '../../adapters/system/log';
import { fired, pause } from '../../adapters/system/waiting';
import { installRuntime } from '../../adapters/temporal/worker-runtime';
import { hasCode, messageOf } from '../../model/errors';
import { CHECK_IN_INTERVAL } from '../../model/nodes/record';
import type { HostReport } from '../../model/sites/engine';
import { idOf } from '../../model/values/names';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { Membership } from '../../node/cluster/membership';
import { ClusterWatch } from '../../node/cluster/watch';
import type { CertificatesVolume, NodeIdentity } from '../../node/join/certificates-volume';
import { identityOfNode } from '../../node/join/enrolment';
import { JOIN_TIMING, Joining } from '../../node/join/joining';
import { serveStatus } from '../../node/status/endpoint';
import { describeHost } from '../../node/status/host-report';

/** Join tokens are handled alongside the worker session, so a bad token cannot stop a node that is already working. */
export class NodeWorker {
  private working = false;
  private identityReplaced = new AbortController();
  private readonly membership: Membership;

  constructor(
    private readonly volume: CertificatesVolume,
    private readonly engine: Engine,
    private readonly log: Log,
  ) {
    this.membership = new Membership(engine, volume.directory);
  }

  async run(stop: AbortSignal): Promise<void> {
    installRuntime(this.log);
    const joining = new Joining({
      volume: this.volume,
      log: this.log,
      timing: JOIN_TIMING,
      isWorking: () => this.working,
      onNewIdentity: () => {
        this.identityReplaced.abort();
      },
    });
    const joins = joining.run(stop).catch((error: unknown) => {
      if (!stop.aborted) throw error;
    });
    const status = async (): Promise<HostReport> =>
      describeHost(this.engine, this.membership, (await this.volume.readIdentity())?.certificate);
    await Promise.all([
      joins,
      this.keepWorking(stop),
      new ClusterWatch(this.membership, this.volume, this.log).run(stop),
      serveStatus(status, this.log, stop),
    ]);
  }

  private async keepWorking(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      this.identityReplaced = new AbortController();
      await this.workUntil(AbortSignal.any([stop, this.identityReplaced.signal]));
    }
  }

  private async workUntil(end: AbortSignal): Promise<void> {
    for (let failures = 0; !end.aborted; failures++) {
      try {
        const identity = await this.volume.readIdentity();
        if (!identity) {
          this.log.info('Waiting for a join secret');
          await fired(end);
          return;
        }
        await this.work(identity, end);
        failures = 0;
      } catch (error) {
        const rejected = hasCode(error, 'Revoked', 'Unauthorized', 'Corrupt');
        const advice = rejected ? 'Paste a new join line, or run "beachhead uninstall".' : 'Will try again.';
        this.log.warn(`${messageOf(error)} ${advice}`);
        await pause(rejected ? 15 * MINUTE : Math.min(2 ** failures * SECOND, 30 * SECOND), end);
      }
    }
  }

  private async work(held: NodeIdentity, end: AbortSignal): Promise<void> {
    const identity = identityOfNode(held, this.volume, this.log);
    const { gateway } = identity;
    const downloads = new Downloads(gateway, this.log);
    const activities = nodeActivities({
      fleet: held.fleet,
      engine: this.engine,
      identity,
      downloads,
      volume: this.volume,
      membership: this.membership,
    });
    const session = {
      identity,
      activities,
      taskQueue: idOf({ kind: 'node', name: held.node }),
      checkIn: () => this.checkIn(activities),
      checkInEvery: CHECK_IN_INTERVAL,
      onReady: (): void => {
        this.working = true;
        this.log.info(`Working as ${held.node} through ${gateway.address}`);
      },
    };
    try {
      await runWorkerSession(session, this.log, end);
    } finally {
      this.working = false;
      await Promise.allSettled([gateway.close(), downloads.close()]);
    }
  }

  private async checkIn(activities: NodeActivities): Promise<void> {
    const { removed, notes, warnings } = await activities.clearLeftovers({});
    for (const fqdn of removed) this.log.info(`Removed ${fqdn}, which no longer belongs here`);
    for (const note of notes) this.log.info(note);
    for (const warning of warnings) this.log.warn(warning);
  }
}
