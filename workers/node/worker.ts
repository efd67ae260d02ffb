import { join } from 'node:path';
import { nodeActivities, type NodeActivities } from '../../activities/node';
import type { Engine } from '../../adapters/engine/engine';
import { workerProcess } from '../../adapters/gateway/worker-process';
import type { Log } from '../../adapters/system/log';
import type { HostReport } from '../../model/sites/engine';
import { TunnelProcess } from '../../node/access/tunnel-process';
import { Membership } from '../../node/cluster/membership';
import { ClusterWatch } from '../../node/cluster/watch';
import { ImageFetcher } from '../../node/containers/image-fetcher';
import { Healer } from '../../node/healing/healer';
import { ResolverWatch } from '../../node/host/resolver-watch';
import type { CertificatesVolume } from '../../node/join/certificates-volume';
import { JOIN_TIMING, Joining } from '../../node/join/joining';
import { CheckIn } from '../../node/status/check-in';
import { serveStatus } from '../../node/status/endpoint';
import { describeHost } from '../../node/status/host-report';
import { Reporter } from '../../node/status/reporter';
import { NodeSession, type NodeLink, type NodeWork } from './session';

/** Join tokens are handled alongside the worker session, so a bad token cannot stop a node that is already working. */
export class NodeWorker {
  private readonly membership: Membership;
  private readonly healer: Healer;
  private readonly tunnels: TunnelProcess;
  private reporter: Reporter | undefined;

  constructor(
    private readonly volume: CertificatesVolume,
    private readonly engine: Engine,
    private readonly log: Log,
  ) {
    this.membership = new Membership(engine, volume.directory);
    this.healer = new Healer(engine, volume.directory, this.membership.containers.watch, log);
    this.tunnels = new TunnelProcess(join(__dirname, 'node-tunnels.js'), volume.directory, log);
  }

  async run(stop: AbortSignal): Promise<void> {
    const session = new NodeSession(this.volume, (link) => this.workFor(link), this.log);
    const joining = new Joining({
      volume: this.volume,
      log: this.log,
      timing: JOIN_TIMING,
      isWorking: () => session.working,
      onNewIdentity: () => {
        session.restart();
      },
    });
    const joins = joining.run(stop).catch((error: unknown) => {
      if (!stop.aborted) throw error;
    });
    const status = async (): Promise<HostReport> =>
      describeHost(
        this.engine,
        this.membership,
        this.healer,
        (await this.volume.readIdentity())?.certificate,
      );
    const isInTrouble = (): boolean =>
      !session.connected || this.healer.proxies.some(({ seen }) => seen.links?.parent.reachable === false);
    await Promise.all([
      joins,
      session.run(stop),
      this.healer.run(stop, () => {
        if (session.working) this.reporter?.reportNews();
      }),
      new ClusterWatch(this.membership, this.volume, this.log).run(stop),
      new ResolverWatch(this.engine, isInTrouble, this.log).run(stop),
      serveStatus(status, this.log, stop),
    ]);
  }

  private workFor(link: NodeLink): NodeWork {
    const { engine, volume, membership, healer } = this;
    const { directory } = volume;
    const images = new ImageFetcher(engine, link.downloads, volume.downloads);
    const checkIn = new CheckIn(link.identity.gateway, directory);
    const reporter = new Reporter({ fleet: link.fleet, engine, healer, checkIn, directory });
    this.reporter = reporter;
    healer.fetchImage = (image, signal) => images.fetch(image, signal);
    const activities = nodeActivities({
      ...link,
      engine,
      volume,
      membership,
      images,
      healer,
      checkIn,
      reporter,
    });
    return {
      activities,
      checkIn: () => this.checkIn(activities),
      hasNews: () => reporter.hasNews(),
      startWorker: workerProcess(join(__dirname, 'node-poller.js')),
      onTunnel: (id, target) => void this.tunnels.serve(link.identity.gateway, id, target),
    };
  }

  private async checkIn(activities: NodeActivities): Promise<void> {
    const { removed, notes, warnings } = await activities.clearLeftovers({});
    for (const fqdn of removed) this.log.info(`Removed ${fqdn}, which no longer belongs here`);
    for (const note of notes) this.log.info(note);
    for (const warning of warnings) this.log.warn(warning);
  }
}
