import { NativeConnection, Worker } from '@temporalio/worker';
import { nodeActivities, type NodeActivities } from '../../activities/node';
import type { Engine } from '../../adapters/engine/engine';
import type { Log } from '../../adapters/log';
import type { CertificatesVolume, NodeIdentity } from '../../adapters/site/certificates-volume';
import { Downloads } from '../../adapters/site/downloads';
import { GatewayClient } from '../../adapters/site/gateway-client';
import { COMMON_WORKER_OPTIONS, installRuntime } from '../../adapters/temporal/worker-runtime';
import { fired, pause } from '../../adapters/waiting';
import { hasCode, messageOf } from '../../model/errors';
import { idOf } from '../../model/names';
import { CHECK_IN_INTERVAL } from '../../model/node';
import { MINUTE, SECOND } from '../../model/quantities';
import { Joining, PATIENCE } from './joining';

/** Joining and working go on side by side, so a wrong token cannot stop a node that works. */
export class NodeWorker {
  private working = false;
  private identityReplaced = new AbortController();

  constructor(
    private readonly volume: CertificatesVolume,
    private readonly engine: Engine,
    private readonly log: Log,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    installRuntime(this.log);
    const joining = new Joining({
      ...{ volume: this.volume, log: this.log, patience: PATIENCE },
      isWorking: () => this.working,
      onNewIdentity: () => {
        this.identityReplaced.abort();
      },
    });
    const joins = joining.run(stop).catch((error: unknown) => {
      if (!stop.aborted) throw error;
    });
    await Promise.all([joins, this.keepWorking(stop)]);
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
        const shutOut = hasCode(error, 'Revoked', 'Unauthorized', 'Corrupt');
        const advice = shutOut ? 'Paste a new join line, or run "beachhead uninstall".' : 'Will try again.';
        this.log.warn(`${messageOf(error)} ${advice}`);
        await pause(shutOut ? 15 * MINUTE : Math.min(2 ** failures * SECOND, 30 * SECOND), end);
      }
    }
  }

  private async work(identity: NodeIdentity, end: AbortSignal): Promise<void> {
    const gateway = new GatewayClient(identity.gateways, identity);
    const downloads = new Downloads(gateway, this.volume.downloads, this.log);
    const activities = nodeActivities({ fleet: identity.fleet, engine: this.engine, gateway, downloads });
    const taskQueue = idOf({ kind: 'node', name: identity.node });
    let connection: NativeConnection | undefined;
    try {
      // Another fleet's proxies must be gone before a step can want their names or ports.
      await this.checkIn(activities);
      const { address } = gateway;
      const clientCertPair = { crt: Buffer.from(identity.certificate), key: Buffer.from(identity.key) };
      connection = await NativeConnection.connect({
        address,
        tls: { serverRootCACertificate: Buffer.from(identity.root), clientCertPair },
      });
      const worker = await Worker.create({
        ...COMMON_WORKER_OPTIONS,
        ...{ connection, taskQueue, activities },
        // Temporal limits a namespace's open polls, and every site has some.
        maxConcurrentActivityTaskPolls: 2,
      });
      this.working = true;
      this.log.info(`Working as ${identity.node} through ${address}`);
      await worker.runUntil(() => this.stayInTouch(activities, () => gateway.address !== address, end));
    } finally {
      this.working = false;
      await Promise.allSettled([connection?.close(), gateway.close(), downloads.close()]);
    }
  }

  /** Ends when the node is shut out, or when a check-in had to go to another of the gateway's addresses. */
  private async stayInTouch(
    activities: NodeActivities,
    moved: () => boolean,
    end: AbortSignal,
  ): Promise<void> {
    while (!moved()) {
      await pause(CHECK_IN_INTERVAL, end);
      if (end.aborted || !this.working) return;
      await this.checkIn(activities).catch((error: unknown) => {
        if (hasCode(error, 'Revoked', 'Unauthorized')) throw error;
        this.log.warn(messageOf(error));
      });
    }
  }

  private async checkIn(activities: NodeActivities): Promise<void> {
    for (const fqdn of await activities.clearLeftovers({ occasion: 'check-in' })) {
      this.log.info(`Removed ${fqdn}, which no longer belongs here`);
    }
  }
}
