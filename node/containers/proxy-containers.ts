import type { Container, Engine, Labels, Volume } from '../../adapters/engine/engine';
import type { PackedFile } from '../../adapters/formats/archive';
import { isTcpPortFree, isUdpPortFree } from '../../adapters/system/ports';
import { BeachheadError } from '../../model/errors';
import { specOf } from '../../model/nodes/kept-proxy';
import { DEFAULT_SSH_PORT, PLACED_FILES, PROXY_CONFIG_DIRECTORY } from '../../model/proxies/files';
import { portsOfProxy } from '../../model/proxies/ports';
import { LABEL, type ContainerChange, type Deployment } from '../../model/sites/engine';
import { configVolumeOf, ensureDataVolumes, namesOf, proxyOptions, withConfigVolume } from './proxy-layout';

/** All that the engine holds of one proxy of one fleet. */
export interface Installation {
  fleet: string | undefined;
  fqdn: string;
  containers: Container[];
  volumes: Volume[];
}

type Revision = Pick<Deployment, 'fqdn' | 'incarnation' | 'tarball'>;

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

  async installationOf(
    fqdn: string,
    { fleet }: Pick<Installation, 'fleet'> = { fleet: this.fleet },
  ): Promise<Installation> {
    const found = (await this.installations()).find((each) => each.fqdn === fqdn && each.fleet === fleet);
    return found ?? { fleet, fqdn, containers: [], volumes: [] };
  }

  async remove({ containers, volumes }: Installation): Promise<void> {
    // The proxy's own container, which has the shortest name, goes last. After a crash, a lone one that was set aside
    // would be taken for an interrupted change, and be started.
    for (const { name } of containers.toSorted((a, b) => b.name.length - a.name.length))
      await this.engine.removeContainer(name);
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
      // The proxy's own container may hold SSH's default port with no label for it, if an older worker made it.
      const unlabelled =
        port === DEFAULT_SSH_PORT && port === deployment.ports.ssh
          ? namesOf(deployment).container
          : undefined;
      const users = containers.filter((each) => portsOf(each).includes(port) || each.name === unlabelled);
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

  /** `keptPlaced` is the certificate that was placed by hand, for when no container is left to copy it from. */
  async stage(revision: Deployment, files: PackedFile[], keptPlaced: PackedFile[]): Promise<void> {
    const running = await this.engine.container(namesOf(revision).container);
    if (running?.labels[LABEL.tarball] === revision.tarball.digest) return;
    // A certificate that was placed by hand is copied to each new revision, until a tarball has its own.
    const needsPlaced = revision.ports.https !== undefined && revision.fingerprint === undefined;
    const placed = needsPlaced ? (running ? await this.placedFilesIn(running) : keptPlaced) : [];
    await withConfigVolume(this.engine, specOf(revision, this.fleet), (stager) =>
      this.engine.writeFiles(stager, PROXY_CONFIG_DIRECTORY, [...files, ...placed]),
    );
  }

  async isStaged(revision: Revision): Promise<boolean> {
    return (await this.engine.ourVolumes()).some(({ name }) => name === configVolumeOf(revision));
  }

  configurationFolder(revision: Revision): Promise<string> {
    return this.engine.mountpointOf(configVolumeOf(revision));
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
      await restorePrevious(this.engine, deployment);
      throw error;
    }
    await this.engine.removeContainer(names.previous);
    const { volumes } = await this.installationOf(deployment.fqdn);
    for (const volume of volumes) {
      if (![configVolumeOf(deployment), names.cache, names.logs].includes(volume.name))
        await this.engine.removeVolume(volume);
    }
    if (wanted) return running.state === 'running' ? 'kept' : 'started';
    return running ? 'replaced' : 'created';
  }

  /** Drops what was staged for a revision, unless it is the one that runs. */
  async unstage(revision: Revision): Promise<'in use' | 'dropped'> {
    const config = configVolumeOf(revision);
    await this.engine.removeContainer(namesOf(revision).stager);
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

  private async placedFilesIn(container: Container): Promise<PackedFile[]> {
    const files: PackedFile[] = [];
    for (const name of Object.values(PLACED_FILES)) {
      const content = await this.engine.readSmallFile(container.name, `${PROXY_CONFIG_DIRECTORY}/${name}`);
      if (content) files.push({ name, mode: 0o600, content });
    }
    return files;
  }

  private async replaceContainer(deployment: Deployment, occupied: boolean): Promise<void> {
    const { container, previous } = namesOf(deployment);
    const spec = specOf(deployment, this.fleet);
    if (!(await this.isStaged(deployment))) {
      throw new BeachheadError(
        'Refused',
        `This revision of ${deployment.fqdn} is no longer staged on the node.`,
      );
    }
    // If `previous` exists, an earlier try was interrupted, and the container with the main name was never verified.
    if (await this.engine.container(previous)) await this.engine.removeContainer(container);
    else if (occupied) await this.engine.rename(container, previous);
    await ensureDataVolumes(this.engine, spec);
    await this.checkPorts(deployment);
    if (await this.engine.container(previous)) await this.engine.stop(previous);
    await this.engine.create(proxyOptions(spec));
  }
}

/** Puts back the container that a change has set aside, if there is one. */
export async function restorePrevious(engine: Engine, proxy: { fqdn: string }): Promise<void> {
  const { container, previous } = namesOf(proxy);
  if (!(await engine.container(previous))) return;
  await engine.removeContainer(container);
  await engine.start(previous);
  await engine.rename(previous, container);
}

export function incarnationsOf({ containers, volumes }: Installation): string[] {
  return [...new Set([...containers, ...volumes].flatMap(({ labels }) => labels[LABEL.incarnation] ?? []))];
}

/** Includes the ports of a stopped proxy, since that starts again when its host does. */
function portsOf({ labels, publishedPorts }: Container): number[] {
  return [...publishedPorts, ...(labels[LABEL.ports]?.split(',').map(Number) ?? [])];
}
