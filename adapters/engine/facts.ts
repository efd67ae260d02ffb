import type { EngineFacts } from '../../model/nodes/engines';
import type { Engine } from './engine';

interface Info {
  SecurityOptions?: string[] | null;
  DriverStatus?: string[][] | null;
  /** Docker 28 and later. */
  FirewallBackend?: { Driver: string };
}

export async function productOf(
  engine: Engine,
): Promise<Pick<EngineFacts, 'kind' | 'architecture'> & { version: string }> {
  const { Components, Arch, Version } = await engine.ask('give its version', (docker) => docker.version());
  const isPodman = Components.some(({ Name }) => Name === 'Podman Engine');
  return { kind: isPodman ? 'podman' : 'docker', architecture: Arch, version: Version };
}

/** Slower than `productOf`, since a Swarm manager that is waiting for a leader is slow to describe itself. */
export async function factsOf(engine: Engine): Promise<EngineFacts> {
  const info = await engine.ask('describe itself', (docker) => docker.info() as Promise<Info>);
  const has = (option: string): boolean => info.SecurityOptions?.includes(`name=${option}`) ?? false;
  return {
    ...(await productOf(engine)),
    rootless: has('rootless'),
    remapsUsers: has('userns'),
    containerdStore: info.DriverStatus?.flat().includes('io.containerd.snapshotter.v1') ?? false,
    nftables: info.FirewallBackend?.Driver.startsWith('nftables') ?? false,
  };
}
