import type { Engine } from '../../adapters/engine/engine';
import { unpackTarball } from '../../adapters/formats/archive';
import { cancellationSignal } from '../../adapters/gateway/cancellation';
import type { Downloads } from '../../adapters/gateway/downloads';
import { upload } from '../../adapters/gateway/sealed-transfers';
import type { SiteIdentity } from '../../adapters/gateway/site-identity';
import { pollFor } from '../../adapters/system/waiting';
import { hasCode } from '../../model/errors';
import type { ImageSource } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import { isAmong } from '../../model/nodes/kept-proxy';
import type { LogOrder } from '../../model/nodes/logs';
import {
  type CleanUpReport,
  type Deployment,
  type HostReport,
  type Route,
  type StartReport,
} from '../../model/sites/engine';
import { CommandContainers } from '../../node/access/command-containers';
import type { Membership } from '../../node/cluster/membership';
import { SwarmServices } from '../../node/cluster/swarm/services';
import { ContainerLogs } from '../../node/containers/container-logs';
import { HelperContainers } from '../../node/containers/helper-containers';
import type { ImageFetcher } from '../../node/containers/image-fetcher';
import { ProxyContainers } from '../../node/containers/proxy-containers';
import { ProxyProbe } from '../../node/containers/proxy-probe';
import { WorkerReplacement } from '../../node/containers/worker-replacement';
import type { Healer } from '../../node/healing/healer';
import type { ProxyWatch } from '../../node/healing/proxy-watch';
import { Firewall } from '../../node/host/firewall';
import type { CertificatesVolume } from '../../node/join/certificates-volume';
import type { CheckIn } from '../../node/status/check-in';
import { describeHost } from '../../node/status/host-report';
import type { Reporter } from '../../node/status/reporter';
import { clusterActivities } from './clusters';
import { commandActivities } from './commands';
import { kubeadmActivities } from './kubeadm';
import { swarmActivities } from './swarm';
import { upgradeActivities } from './upgrades';

export interface NodeParts {
  fleet: string;
  engine: Engine;
  identity: SiteIdentity;
  downloads: Downloads;
  volume: CertificatesVolume;
  membership: Membership;
  images: ImageFetcher;
  healer: Healer;
  checkIn: CheckIn;
  reporter: Reporter;
}

/**
 * The activities that run on a node. Each is safe to run twice. Old workers stay deployed, so only ever add to these.
 */
export const nodeActivities = (parts: NodeParts) => {
  const { fleet, engine, identity, downloads, volume, membership, images, healer, checkIn, reporter } = parts;
  const { gateway } = identity;
  const proxies = new ProxyContainers(engine, fleet);
  const logs = new ContainerLogs(engine, volume.directory);
  const firewall = new Firewall(new HelperContainers(engine), volume.directory);

  const changing = <Value>({ fqdn }: Deployment, work: (watch: ProxyWatch) => Promise<Value>) =>
    healer.exclusively(() => healer.change(fqdn, work));

  /**
   * Checks in, then removes the proxies that the server has withdrawn and those of another fleet.
   * It asks the server as it runs, so a step that is delivered late cannot remove a proxy that has been added since.
   */
  const clearLeftovers = async (): Promise<CleanUpReport> => {
    const unwanted = await reporter.report();
    // Waiting for a slow change would delay the next check-in, and the node would seem to be offline.
    if (unwanted.length === 0 && healer.isChanging) return { removed: [], notes: [], warnings: [] };
    return healer.exclusively(async () => {
      const holdings = await reporter.holdings();
      const leftovers = holdings.filter((each) => isAmong(unwanted, each));
      for (const { fleet: owner, fqdn } of leftovers) {
        await healer.change(fqdn, async (watch) => {
          if (watch.kept?.fleet === owner) await watch.drop();
          if (owner === fleet) await logs.keep(fqdn);
          // Listed again, since a repair may have ended meanwhile.
          await proxies.remove(await proxies.installationOf(fqdn, { fleet: owner }));
        });
      }
      const kept = holdings.filter((each) => !leftovers.includes(each)).map(({ fqdn }) => fqdn);
      return { removed: leftovers.map(({ fqdn }) => fqdn), ...(await firewall.closeAllBut(kept)) };
    });
  };

  const stageTarball = async (deployment: Deployment): Promise<Route> => {
    const { fqdn, tarball: reference } = deployment;
    const { tarball, route } = await downloads.tarball(fqdn, reference, cancellationSignal());
    const files = await unpackTarball(tarball);
    await changing(deployment, (watch) => proxies.stage(deployment, files, watch.placedFiles));
    return route;
  };

  return {
    ...clusterActivities(membership, gateway),
    ...commandActivities(new CommandContainers(engine), volume.directory),
    ...kubeadmActivities(membership),
    ...upgradeActivities(engine, images, new WorkerReplacement(engine, volume.directory)),
    ...swarmActivities(new SwarmServices(engine), membership, gateway),

    /** Does nothing. Its completion tells a waiting workflow that the node is online. */
    answer(): Promise<void> {
      return Promise.resolve();
    },

    renewIdentity({ replaces }: { replaces?: string }): Promise<void> {
      return identity.renew(replaces ?? identity.fingerprint);
    },

    describeHost(): Promise<HostReport> {
      return describeHost(engine, membership, healer, gateway.route.certificate);
    },

    /** Callers pass an argument, because workers of release 1 fail without one. */
    clearLeftovers: clearLeftovers as (unused: object) => Promise<CleanUpReport>,

    async uploadRecordCopy({ fqdn, slot }: { fqdn: string; slot: string }): Promise<void> {
      await upload(gateway, slot, Buffer.from(await checkIn.copyOf(fqdn)));
    },

    checkPorts(deployment: Deployment): Promise<void> {
      return changing(deployment, () => proxies.checkPorts(deployment));
    },

    /** Returns when the proxy's ports are free. */
    async awaitPorts(deployment: Deployment): Promise<void> {
      const look = (): Promise<true | undefined> =>
        proxies.checkPorts(deployment).then(
          () => true,
          (error: unknown) => {
            if (!hasCode(error, 'PortInUse')) throw error;
            return undefined;
          },
        );
      await pollFor(look, 500, cancellationSignal());
    },

    configurationFolder(deployment: Deployment): Promise<string> {
      return proxies.configurationFolder(deployment);
    },

    stageTarball,

    unstageTarball(deployment: Deployment): Promise<'in use' | 'dropped'> {
      return changing(deployment, () => proxies.unstage(deployment));
    },

    async fetchImage(image: ImageSource): Promise<'present' | 'fetched'> {
      const present = await engine.images.has(image.reference);
      await images.fetch(image, cancellationSignal());
      return present ? 'present' : 'fetched';
    },

    async startProxy(deployment: Deployment): Promise<StartReport> {
      const probe = new ProxyProbe(deployment);
      const signal = cancellationSignal();
      // No container uses these yet, so a prune may have taken them. The gateway refuses a tarball that was dropped.
      if (!(await proxies.isStaged(deployment))) await stageTarball(deployment);
      await images.fetch(deployment.image, signal);
      const { notes, warnings, container } = await changing(deployment, async (watch) => {
        signal.throwIfAborted();
        const container = await proxies.activate(deployment, (name) => probe.proveServing(engine, name));
        const unkept = await watch.keepProved(deployment.image);
        const { notes, warnings } = await firewall.admit(deployment);
        return { container, notes, warnings: [...unkept, ...warnings] };
      });
      // Check in now to get a copy of the proxy's record, in case the server is lost before the next check-in.
      await clearLeftovers().catch(() => undefined);
      return { container, notes, warnings: [...warnings, ...(await probe.parentWarnings())] };
    },

    /** An old worker returns nothing. */
    async uploadLogs({ slot, ...order }: LogOrder & { slot: string }): Promise<{ next: string } | undefined> {
      const { lines, next } = await logs.read(order, cancellationSignal());
      const text = lines.map((line) => `${line.text}\n`).join('');
      await upload(gateway, slot, Buffer.from(text).subarray(-MAX_BYTES.logs));
      return { next };
    },
  } as const;
};

export type NodeActivities = ReturnType<typeof nodeActivities>;
