import {
  BOUNDED_LOG,
  type Container,
  type Engine,
  type Labels,
  type Volume,
} from '../../adapters/engine/engine';
import type { PackedFile } from '../../adapters/formats/archive';
import { sha256 } from '../../adapters/pki/digest';
import { isTcpPortFree, isUdpPortFree } from '../../adapters/system/ports';
import { BeachheadError } from '../../model/errors';
import {
  PLACED_FILES,
  PROXY_CACHE_DIRECTORY,
  PROXY_CONFIG_DIRECTORY,
  PROXY_LOG_DIRECTORY,
} from '../../model/proxies/files';
import { portsOfProxy } from '../../model/proxies/ports';
import { LABEL, WORKER_CONTAINER, type ContainerChange, type Deployment } from '../../model/sites/engine';

/** All that the engine holds of one proxy of one fleet. */
export interface Installation {
  fleet: string | undefined;
  fqdn: string;
  containers: Container[];
  volumes: Volume[];
}

type Revision = Pick<Deployment, 'fqdn' | 'incarnation' | 'tarball'>;

/** Each revision has a configuration volume of its own, so the serving one is never written to. */
function namesOf({
  fqdn,
  tarball,
}: Revision): Record<'container' | 'previous' | 'stager' | 'cache' | 'logs' | 'config', string> {
  // A volume's name becomes a folder's, and must fit in 255 bytes.
  const base = `beachhead-proxy-${fqdn.length > 150 ? `${fqdn.slice(0, 130)}-${sha256(fqdn).slice(0, 16)}` : fqdn}`;
  return {
    container: base,
    previous: `${base}_previous`,
    stager: `${base}_staging`,
    cache: `${base}_cache`,
    logs: `${base}_logs`,
    config: `${base}_config-${tarball.digest.slice(0, 12)}`,
  };
}

export class ProxyContainers {
  constructor(
    private readonly engine: Engine,
    private readonly fleet: string,
  ) {}

  async installations(): Promise<Installation[]> {
    const found = new Map<string, Installation>();
    const ownerOf = ({ [LABEL.fleet]: fleet, [LABEL.fqdn]: fqdn }: Labels): Installation | undefined => {
      if (fqdn === undefined) return undefined;
      const key = `${fleet ?? ''}/${fqdn}`;
      if (!found.has(key)) found.set(key, { fleet, fqdn, containers: [], volumes: [] });
      return found.get(key);
    };
    for (const container of await this.engine.ourContainers())
      ownerOf(container.labels)?.containers.push(container);
    for (const volume of await this.engine.ourVolumes()) ownerOf(volume.labels)?.volumes.push(volume);
    return [...found.values()];
  }

  async installationOf(fqdn: string): Promise<Installation> {
    const found = (await this.installations()).find(
      (each) => each.fqdn === fqdn && each.fleet === this.fleet,
    );
    return found ?? { fleet: this.fleet, fqdn, containers: [], volumes: [] };
  }

  async remove({ containers, volumes }: Installation): Promise<void> {
    for (const { name } of containers) await this.engine.removeContainer(name);
    // The cache and logs go first. They have no incarnation label, so a crash must not leave them as the only remains.
    const order = ({ labels }: Volume): number => Number(LABEL.incarnation in labels);
    for (const volume of volumes.toSorted((a, b) => order(a) - order(b)))
      await this.engine.removeVolume(volume);
  }

  /** Fails if anything but this proxy's own running container has one of its ports. */
  async checkPorts(deployment: Deployment): Promise<void> {
    const { fqdn, node } = deployment;
    const containers = await this.engine.allContainers();
    for (const { port, protocol, remedy } of portsOfProxy(deployment)) {
      const users = containers.filter((each) => portsOf(each).includes(port));
      const other = users.find(({ labels }) => !(LABEL.role in labels) || labels[LABEL.fqdn] !== fqdn);
      if (
        !other &&
        (users.some(({ state }) => state === 'running') ||
          (await (protocol === 'udp' ? isUdpPortFree(port) : isTcpPortFree(port))))
      )
        continue;
      const user = other ? `the container ${other.name}` : `a program on the host ("ss -ltunp" names it)`;
      throw new BeachheadError(
        'PortInUse',
        `Port ${port} on ${node} is in use by ${user}. Free it, or ${remedy}.`,
      );
    }
  }

  async stage(revision: Deployment, files: PackedFile[]): Promise<void> {
    const { container, config, stager } = namesOf(revision);
    if ((await this.engine.container(container))?.labels[LABEL.tarball] === revision.tarball.digest) return;
    await this.engine.ensureVolume(config, this.labelsOf('configuration', revision));
    // An engine writes to a volume only through a container. The worker's image is the one sure to be here.
    await this.engine.removeContainer(stager);
    await this.engine.create({
      name: stager,
      Image: (await this.engine.container(WORKER_CONTAINER))?.image,
      Labels: this.labelsOf('staging', revision),
      HostConfig: { NetworkMode: 'none', Binds: [`${config}:${PROXY_CONFIG_DIRECTORY}:z`] },
    });
    await this.engine.writeFiles(stager, PROXY_CONFIG_DIRECTORY, [
      ...files,
      ...(await this.placedFiles(revision)),
    ]);
    await this.engine.removeContainer(stager);
  }

  configurationFolder(revision: Revision): Promise<string> {
    return this.engine.mountpointOf(namesOf(revision).config);
  }

  /**
   * Starts a revision in place of the running one, and rolls back if `prove` fails. All of this runs on the site, so a
   * link that drops midway does not leave clients without a proxy.
   */
  async activate(
    deployment: Deployment,
    prove: (container: string) => Promise<void>,
  ): Promise<ContainerChange> {
    const names = namesOf(deployment);
    const running = await this.engine.container(names.container);
    const wanted =
      running?.labels[LABEL.tarball] === deployment.tarball.digest &&
      running.labels[LABEL.source] === deployment.image.reference;
    if (!wanted && running && (await this.hasCaughtUp(running, deployment, prove))) {
      await this.unstage(deployment);
      return 'kept';
    }
    try {
      if (!wanted) await this.replaceContainer(deployment, running !== undefined);
      await this.engine.start(names.container);
      await prove(names.container);
    } catch (error) {
      await this.restorePrevious(deployment);
      throw error;
    }
    await this.engine.removeContainer(names.previous);
    const { volumes } = await this.installationOf(deployment.fqdn);
    for (const volume of volumes) {
      if (![names.config, names.cache, names.logs].includes(volume.name))
        await this.engine.removeVolume(volume);
    }
    if (wanted) return running.state === 'running' ? 'kept' : 'started';
    return running ? 'replaced' : 'created';
  }

  /** Drops what was staged for a revision, unless it is the one that runs. */
  async unstage(revision: Revision): Promise<'in use' | 'dropped'> {
    const { stager, config } = namesOf(revision);
    await this.engine.removeContainer(stager);
    const { containers, volumes } = await this.installationOf(revision.fqdn);
    if (containers.some(({ labels }) => labels[LABEL.tarball] === revision.tarball.digest)) return 'in use';
    for (const volume of volumes) if (volume.name === config) await this.engine.removeVolume(volume);
    return 'dropped';
  }

  /** A container loads new certificates by itself, so it is not replaced if the new tarball changes nothing else. */
  private async hasCaughtUp(
    { name, labels, state }: Container,
    deployment: Deployment,
    prove: (container: string) => Promise<void>,
  ): Promise<boolean> {
    const { configuration, image, fingerprint, ports } = deployment;
    const provable = fingerprint !== undefined || ports.https === undefined;
    const alike =
      configuration !== undefined &&
      labels[LABEL.configuration] === configuration &&
      labels[LABEL.source] === image.reference;
    if (
      !provable ||
      !alike ||
      state !== 'running' ||
      (await this.engine.container(namesOf(deployment).previous))
    )
      return false;
    return prove(name).then(
      () => true,
      () => false,
    );
  }

  /** A certificate that was placed by hand is copied to each new revision, until a tarball has its own. */
  private async placedFiles(deployment: Deployment): Promise<PackedFile[]> {
    const files: PackedFile[] = [];
    if (deployment.ports.https === undefined || deployment.fingerprint !== undefined) return files;
    for (const name of Object.values(PLACED_FILES)) {
      const content = await this.engine.readSmallFile(
        namesOf(deployment).container,
        `${PROXY_CONFIG_DIRECTORY}/${name}`,
      );
      if (content) files.push({ name, mode: 0o600, content });
    }
    return files;
  }

  private async replaceContainer(deployment: Deployment, occupied: boolean): Promise<void> {
    const { container, previous, config, cache, logs } = namesOf(deployment);
    if (!(await this.engine.ourVolumes()).some(({ name }) => name === config)) {
      throw new BeachheadError(
        'Refused',
        `This revision of ${deployment.fqdn} is no longer staged on the node.`,
      );
    }
    // If `previous` exists, an earlier try was interrupted, and the container with the main name was never verified.
    if (await this.engine.container(previous)) await this.engine.removeContainer(container);
    else if (occupied) await this.engine.rename(container, previous);
    for (const [role, volume] of Object.entries({ cache, logs }))
      await this.engine.ensureVolume(volume, {
        [LABEL.role]: role,
        [LABEL.fleet]: this.fleet,
        [LABEL.fqdn]: deployment.fqdn,
      });
    await this.checkPorts(deployment);
    if (await this.engine.container(previous)) await this.engine.stop(previous);
    await this.engine.create({
      name: container,
      Image: deployment.image.reference,
      Labels: {
        ...this.labelsOf('proxy', deployment),
        [LABEL.ports]: portsOfProxy(deployment)
          .map(({ port }) => port)
          .join(),
        [LABEL.source]: deployment.image.reference,
        [LABEL.configuration]: deployment.configuration ?? '',
      },
      HostConfig: {
        // No NAT: clients keep their addresses, and IPv6 works wherever the host has it.
        NetworkMode: 'host',
        // Under SELinux, "z" lets each of the proxy's containers in turn use the volumes.
        Binds: [
          `${config}:${PROXY_CONFIG_DIRECTORY}:ro,z`,
          `${cache}:${PROXY_CACHE_DIRECTORY}:z`,
          `${logs}:${PROXY_LOG_DIRECTORY}:z`,
        ],
        // Keys and tokens are kept here while it runs.
        Tmpfs: { '/run': 'mode=755' },
        RestartPolicy: { Name: 'unless-stopped' },
        CapDrop: ['ALL'],
        CapAdd: ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'KILL', 'NET_BIND_SERVICE', 'SETGID', 'SETUID'],
        SecurityOpt: ['no-new-privileges'],
        LogConfig: BOUNDED_LOG,
      },
    });
  }

  private async restorePrevious(revision: Revision): Promise<void> {
    const { container, previous } = namesOf(revision);
    if (!(await this.engine.container(previous))) return;
    await this.engine.removeContainer(container);
    await this.engine.start(previous);
    await this.engine.rename(previous, container);
  }

  private labelsOf(role: string, { fqdn, incarnation, tarball }: Revision): Record<string, string> {
    return {
      [LABEL.role]: role,
      [LABEL.fleet]: this.fleet,
      [LABEL.fqdn]: fqdn,
      [LABEL.incarnation]: incarnation,
      [LABEL.tarball]: tarball.digest,
    };
  }
}

export function incarnationsOf({ containers, volumes }: Installation): string[] {
  return [...new Set([...containers, ...volumes].flatMap(({ labels }) => labels[LABEL.incarnation] ?? []))];
}

/** Includes the ports of a stopped proxy, since that starts again when its host does. */
function portsOf({ labels, publishedPorts }: Container): number[] {
  return [...publishedPorts, ...(labels[LABEL.ports]?.split(',').map(Number) ?? [])];
}
