import { Downloads } from '../../adapters/gateway/downloads';
import type { SiteIdentity } from '../../adapters/gateway/site-identity';
import { runWorkerSession, type WorkerSession } from '../../adapters/gateway/worker-session';
import type { Log } from '../../adapters/system/log';
import { fired, pause } from '../../adapters/system/waiting';
import { hasCode, messageOf } from '../../model/errors';
import { CHECK_IN_INTERVAL } from '../../model/nodes/contact';
import { idOf } from '../../model/values/names';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { CertificatesVolume, NodeIdentity } from '../../node/join/certificates-volume';
import { identityOfNode } from '../../node/join/enrolment';

export interface NodeLink {
  fleet: string;
  identity: SiteIdentity;
  downloads: Downloads;
}

export type NodeWork = Pick<WorkerSession, 'activities' | 'checkIn'>;

/** Keeps a node connected to the server, under whichever identity its volume holds. */
export class NodeSession {
  working = false;
  private identityReplaced = new AbortController();

  constructor(
    private readonly volume: CertificatesVolume,
    private readonly workFor: (link: NodeLink) => NodeWork,
    private readonly log: Log,
  ) {}

  /** Starts again with the identity that the volume holds now. */
  restart(): void {
    this.identityReplaced.abort();
  }

  async run(stop: AbortSignal): Promise<void> {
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
    const { activities, checkIn } = this.workFor({ fleet: held.fleet, identity, downloads });
    const session = {
      identity,
      activities,
      taskQueue: idOf({ kind: 'node', name: held.node }),
      checkIn,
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
}
