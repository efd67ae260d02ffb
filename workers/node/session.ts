import { Downloads } from '../../adapters/gateway/downloads';
import { OutageLog } from '../../adapters/gateway/outage-log';
import type { SiteIdentity } from '../../adapters/gateway/site-identity';
import { describeUplink } from '../../adapters/gateway/uplink';
import { repeatSessions, runWorkerSession, type WorkerSession } from '../../adapters/gateway/worker-session';
import type { Log } from '../../adapters/system/log';
import { fired } from '../../adapters/system/waiting';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { CHECK_IN_INTERVAL } from '../../model/nodes/contact';
import { AWAKE_FOR } from '../../model/sites/standby';
import { idOf } from '../../model/values/names';
import type { CertificatesVolume } from '../../node/join/certificates-volume';
import { identityOfNode, uplinkOfNode } from '../../node/join/enrolment';

export interface NodeLink {
  fleet: string;
  identity: SiteIdentity;
  downloads: Downloads;
}

export type NodeWork = Pick<WorkerSession, 'activities' | 'checkIn' | 'hasNews' | 'startWorker' | 'onTunnel'>;

/** Keeps a node connected to the server, under whichever identity its volume holds. */
export class NodeSession {
  working = false;
  private identityReplaced = new AbortController();
  private readonly outages: OutageLog;

  constructor(
    private readonly volume: CertificatesVolume,
    private readonly workFor: (link: NodeLink) => NodeWork,
    private readonly log: Log,
  ) {
    this.outages = new OutageLog(log, {
      codes: ['Revoked', 'Unauthorized'],
      advice: 'Paste a new join line, or run "beachhead uninstall".',
    });
  }

  /** Whether it is working, and its last check-in succeeded. */
  get connected(): boolean {
    return this.working && !this.outages.ongoing;
  }

  /** Starts again with the identity that the volume holds now. */
  restart(): void {
    this.identityReplaced.abort();
  }

  async run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      this.identityReplaced = new AbortController();
      const end = AbortSignal.any([stop, this.identityReplaced.signal]);
      await repeatSessions(() => this.work(end), this.outages, end);
    }
  }

  private async work(end: AbortSignal): Promise<void> {
    const held = await this.volume.readIdentity().catch((error: unknown) => {
      // Only a join mends a damaged identity, whereas a damaged record on the server may be restored at any moment.
      throw hasCode(error, 'Corrupt') ? new BeachheadError('Unauthorized', messageOf(error)) : error;
    });
    if (!held) {
      this.log.info('Waiting for a join secret');
      return fired(end);
    }
    const identity = identityOfNode(held, this.volume, this.log);
    const { gateway } = identity;
    const downloads = new Downloads(gateway, this.log);
    const session = {
      ...this.workFor({ fleet: held.fleet, identity, downloads }),
      identity,
      uplink: uplinkOfNode(held, gateway, this.volume, this.log),
      taskQueue: idOf({ kind: 'node', name: held.node }),
      awakeFor: AWAKE_FOR,
      checkInEvery: CHECK_IN_INTERVAL,
      onReady: (): void => {
        this.working = true;
        this.outages.ended(`Working as ${held.node} through ${describeUplink(gateway)}`);
      },
    };
    try {
      await runWorkerSession(session, this.outages, end);
    } finally {
      this.working = false;
      await Promise.allSettled([gateway.close(), downloads.close()]);
    }
  }
}
