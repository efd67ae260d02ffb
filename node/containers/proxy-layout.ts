/** The names, labels and options of a proxy's containers and volumes. */
import type Docker from 'dockerode';
import { BOUNDED_LOG, type Engine } from '../../adapters/engine/engine';
import { sha256 } from '../../adapters/pki/digest';
import type { ContainerSpec } from '../../model/nodes/kept-proxy';
import {
  PROXY_CACHE_DIRECTORY,
  PROXY_CONFIG_DIRECTORY,
  PROXY_LOG_DIRECTORY,
} from '../../model/proxies/files';
import { LABEL, WORKER_CONTAINER } from '../../model/sites/engine';

export const HOLDER_ROLE = 'holder';

type Options = Docker.ContainerCreateOptions & { name: string };
type Part = 'container' | 'previous' | 'stager' | 'holder' | 'cache' | 'logs';

export function namesOf({ fqdn }: { fqdn: string }): Record<Part, string> {
  // A volume's name becomes a folder's, and must fit in 255 bytes.
  const short = fqdn.length > 150 ? `${fqdn.slice(0, 130)}-${sha256(fqdn).slice(0, 16)}` : fqdn;
  const base = `beachhead-proxy-${short}`;
  return {
    container: base,
    previous: `${base}_previous`,
    stager: `${base}_staging`,
    holder: `beachhead-${HOLDER_ROLE}-${short}`,
    cache: `${base}_cache`,
    logs: `${base}_logs`,
  };
}

/** Each revision has a configuration volume of its own, so a change never writes to the serving one. */
export function configVolumeOf(revision: Pick<ContainerSpec, 'fqdn' | 'tarball'>): string {
  return `${namesOf(revision).container}_config-${revision.tarball.digest.slice(0, 12)}`;
}

function ownerLabels(role: string, { fleet, fqdn }: ContainerSpec): Record<string, string> {
  return { [LABEL.role]: role, [LABEL.fleet]: fleet, [LABEL.fqdn]: fqdn };
}

function revisionLabels(role: string, spec: ContainerSpec): Record<string, string> {
  return {
    ...ownerLabels(role, spec),
    [LABEL.incarnation]: spec.incarnation,
    [LABEL.tarball]: spec.tarball.digest,
  };
}

export function proxyOptions(spec: ContainerSpec, image = spec.image.reference): Options {
  const { container, cache, logs } = namesOf(spec);
  return {
    name: container,
    Image: image,
    Labels: {
      ...revisionLabels('proxy', spec),
      [LABEL.ports]: spec.ports.join(),
      [LABEL.source]: spec.image.reference,
      [LABEL.configuration]: spec.configuration,
    },
    HostConfig: {
      // No NAT: clients keep their addresses, and IPv6 works wherever the host has it.
      NetworkMode: 'host',
      // Under SELinux, "z" lets each of the proxy's containers in turn use the volumes.
      Binds: [
        `${configVolumeOf(spec)}:${PROXY_CONFIG_DIRECTORY}:ro,z`,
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
  };
}

/**
 * A prune spares only what a running container uses. The holder sleeps on the proxy's image, cache and logs, so they
 * outlive a prune while the proxy's own container is stopped or gone. It leaves out the configuration volume, because
 * an older worker that is put back after a failed upgrade could then not remove that at the next change.
 */
export function holderOptions(spec: ContainerSpec, image: string): Options {
  const { holder, cache, logs } = namesOf(spec);
  return {
    name: holder,
    Image: image,
    Entrypoint: ['sleep'],
    Cmd: ['infinity'],
    User: '65534',
    // As process 1, sleep ignores SIGTERM, which would hold up every shutdown of the host.
    StopSignal: 'SIGKILL',
    Healthcheck: { Test: ['NONE'] },
    Labels: {
      ...ownerLabels(HOLDER_ROLE, spec),
      [LABEL.incarnation]: spec.incarnation,
      [LABEL.source]: spec.image.reference,
    },
    HostConfig: {
      NetworkMode: 'none',
      Binds: [`${cache}:${PROXY_CACHE_DIRECTORY}:ro,z`, `${logs}:${PROXY_LOG_DIRECTORY}:ro,z`],
      RestartPolicy: { Name: 'unless-stopped' },
      CapDrop: ['ALL'],
      SecurityOpt: ['no-new-privileges'],
      LogConfig: BOUNDED_LOG,
    },
  };
}

/** An engine would create a missing volume by itself, but without our labels. */
export async function ensureDataVolumes(engine: Engine, spec: ContainerSpec): Promise<void> {
  for (const role of ['cache', 'logs'] as const)
    await engine.ensureVolume(namesOf(spec)[role], ownerLabels(role, spec));
}

/** An engine writes to a volume only through a container, so this gives `use` one that has the configuration. */
export async function withConfigVolume<Value>(
  engine: Engine,
  spec: ContainerSpec,
  use: (container: string) => Promise<Value>,
): Promise<Value> {
  const { stager } = namesOf(spec);
  const config = configVolumeOf(spec);
  await engine.ensureVolume(config, revisionLabels('configuration', spec));
  await engine.removeContainer(stager);
  await engine.create({
    name: stager,
    // The worker's image is the one sure to be here.
    Image: (await engine.container(WORKER_CONTAINER))?.image,
    Labels: revisionLabels('staging', spec),
    HostConfig: { NetworkMode: 'none', Binds: [`${config}:${PROXY_CONFIG_DIRECTORY}:z`] },
  });
  return use(stager).finally(() => engine.removeContainer(stager));
}
