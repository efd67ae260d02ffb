import { cancellationSignal } from '@temporalio/activity';
import { Mutex } from 'async-mutex';
import type { Engine } from '../../adapters/engine/engine';
import { imageOfWorker } from '../../adapters/engine/worker-container';
import { unpackTarball } from '../../adapters/formats/archive';
import type { Downloads } from '../../adapters/gateway/downloads';
import { upload } from '../../adapters/gateway/sealed-transfers';
import type { SiteIdentity } from '../../adapters/gateway/site-identity';
import { pollFor } from '../../adapters/system/waiting';
import { BeachheadError, hasCode, isOutageOf } from '../../model/errors';
import type { ImageSource } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import {
  WORKER_CONTAINER,
  type CleanUpReport,
  type Deployment,
  type HostReport,
  type Route,
  type StartReport,
} from '../../model/sites/engine';
import { VERSION } from '../../model/version';
import type { Membership } from '../../node/cluster/membership';
import { SwarmServices } from '../../node/cluster/swarm/services';
import { HelperContainers } from '../../node/containers/helper-containers';
import { ImageFetcher } from '../../node/containers/image-fetcher';
import { incarnationsOf, ProxyContainers } from '../../node/containers/proxy-containers';
import { ProxyProbe } from '../../node/containers/proxy-probe';
import { WorkerReplacement } from '../../node/containers/worker-replacement';
import { Firewall } from '../../node/host/firewall';
import type { CertificatesVolume } from '../../node/join/certificates-volume';
import { CheckIn } from '../../node/status/check-in';
import { describeHost } from '../../node/status/host-report';
import { clusterActivities } from './clusters';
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
}

// Serialises changes to proxies. When a link drops, Temporal retries a step whose first attempt may still be running.
const changingProxies = new Mutex();

/**
 * The activities that run on a node. Each is safe to run twice. Old workers stay deployed, so only ever add to these.
 */
export const nodeActivities = ({ fleet, engine, identity, downloads, volume, membership }: NodeParts) => {
  const { gateway } = identity;
  const proxies = new ProxyContainers(engine, fleet);
  const images = new ImageFetcher(engine, downloads, volume.downloads);
  const firewall = new Firewall(new HelperContainers(engine), volume.directory);
  const checkIn = new CheckIn(gateway, volume.directory);

  /**
   * Checks in, then removes the proxies that the server has withdrawn and those of another fleet.
   * It asks the server as it runs, so a step that is delivered late cannot remove a proxy that has been added since.
   */
  const clearLeftovers = (): Promise<CleanUpReport> =>
    changingProxies.runExclusive(async () => {
      const found = await proxies.installations().catch(async (error: unknown) => {
        // Report the hanging engine. Otherwise the server would see a silent node, and could not say why.
        if (isOutageOf('engine', error))
          await checkIn.send({ version: VERSION, time: Date.now(), proxies: [], engineHangs: true });
        throw error;
      });
      const withdrawn = await checkIn.send({
        version: VERSION,
        image: await imageOfWorker(engine).catch(() => undefined),
        time: Date.now(),
        proxies: found
          .filter((each) => each.fleet === fleet)
          .map((each) => ({ fqdn: each.fqdn, incarnations: incarnationsOf(each) })),
      });
      const leftovers = found.filter((each) => each.fleet !== fleet || withdrawn.includes(each.fqdn));
      for (const leftover of leftovers) await proxies.remove(leftover);
      const kept = found.filter((each) => !leftovers.includes(each)).map(({ fqdn }) => fqdn);
      return { removed: leftovers.map(({ fqdn }) => fqdn), ...(await firewall.closeAllBut(kept)) };
    });

  return {
    ...clusterActivities(membership, gateway),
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
      return describeHost(engine, membership, gateway.route.certificate);
    },

    /** Callers pass an argument, because workers of release 1 fail without one. */
    clearLeftovers: clearLeftovers as (unused: object) => Promise<CleanUpReport>,

    async uploadRecordCopy({ fqdn, slot }: { fqdn: string; slot: string }): Promise<void> {
      await upload(gateway, slot, Buffer.from(await checkIn.copyOf(fqdn)));
    },

    checkPorts(deployment: Deployment): Promise<void> {
      return changingProxies.runExclusive(() => proxies.checkPorts(deployment));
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

    async stageTarball(deployment: Deployment): Promise<Route> {
      const { tarball, route } = await downloads.tarball(
        deployment.fqdn,
        deployment.tarball,
        cancellationSignal(),
      );
      const files = await unpackTarball(tarball);
      await changingProxies.runExclusive(() => proxies.stage(deployment, files));
      return route;
    },

    unstageTarball(deployment: Deployment): Promise<'in use' | 'dropped'> {
      return changingProxies.runExclusive(() => proxies.unstage(deployment));
    },

    async fetchImage(image: ImageSource): Promise<'present' | 'fetched'> {
      const present = await engine.images.has(image.reference);
      await images.fetch(image, cancellationSignal());
      return present ? 'present' : 'fetched';
    },

    async startProxy(deployment: Deployment): Promise<StartReport> {
      const probe = new ProxyProbe(deployment);
      const signal = cancellationSignal();
      const { notes, warnings, container } = await changingProxies.runExclusive(async () => {
        signal.throwIfAborted();
        const container = await proxies.activate(deployment, (name) => probe.proveServing(engine, name));
        return { container, ...(await firewall.admit(deployment)) };
      });
      // Check in now to get a copy of the proxy's record, in case the server is lost before the next check-in.
      await clearLeftovers().catch(() => undefined);
      return { container, notes, warnings: [...warnings, ...(await probe.parentWarnings())] };
    },

    async uploadLogs({ slot, proxy, tail }: { slot: string; proxy?: string; tail: number }): Promise<void> {
      const containers =
        proxy === undefined ? [{ name: WORKER_CONTAINER }] : (await proxies.installationOf(proxy)).containers;
      const [container] = containers.toSorted((a, b) => a.name.length - b.name.length);
      if (!container) throw new BeachheadError('NotFound', `This node has no container for ${proxy ?? ''}.`);
      await upload(
        gateway,
        slot,
        Buffer.from(await engine.logs(container.name, tail)).subarray(-MAX_BYTES.logs),
      );
    },
  } as const;
};

export type NodeActivities = ReturnType<typeof nodeActivities>;
