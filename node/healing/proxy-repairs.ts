/** What a node does on its engine to keep a proxy, and to bring it back. The caller holds the proxy's lock. */
import { isDeepStrictEqual } from 'node:util';
import type { Container, Engine } from '../../adapters/engine/engine';
import type { PackedFile } from '../../adapters/formats/archive';
import { isTcpPortFree, isUdpPortFree } from '../../adapters/system/ports';
import { BeachheadError } from '../../model/errors';
import type { RepairAction } from '../../model/nodes/healing';
import { filesToKeep, type ContainerSpec, type KeptFile, type KeptProxy } from '../../model/nodes/kept-proxy';
import { PROXY_CONFIG_DIRECTORY, TFTP_PORT } from '../../model/proxies/files';
import { LABEL } from '../../model/sites/engine';
import { restorePrevious } from '../containers/proxy-containers';
import {
  ensureDataVolumes,
  holderOptions,
  namesOf,
  proxyOptions,
  withConfigVolume,
} from '../containers/proxy-layout';

/** A container that is being repaired does not answer, so it is unlikely to obey SIGTERM either. */
const STOP_WITHIN_SECONDS = 2;

export async function repairProxy(engine: Engine, kept: KeptProxy, action: RepairAction): Promise<void> {
  const { container } = namesOf(kept);
  if (action === 'unpause') return engine.unpause(container);
  if (action === 'roll-back') return restorePrevious(engine, kept);

  const state = (await engine.container(container))?.state;
  if (state === 'running' || state === 'restarting') await engine.stop(container, STOP_WITHIN_SECONDS);
  // Started on a port that is taken, the container would end over and over, which Podman does with no pause.
  if (state !== 'paused') await requireFreePorts(kept);
  if (action === 'recreate') await recreate(engine, kept);
  await engine.start(container);
}

async function requireFreePorts({ ports }: ContainerSpec): Promise<void> {
  for (const port of ports) {
    if (await (port === TFTP_PORT ? isUdpPortFree(port) : isTcpPortFree(port))) continue;
    throw new BeachheadError(
      'PortInUse',
      `Port ${port} is in use by another program ("ss -ltunp" names it). The proxy starts once it is free.`,
    );
  }
}

async function recreate(engine: Engine, kept: KeptProxy): Promise<void> {
  await withConfigVolume(engine, kept, async (stager) => {
    const found = await configurationIn(engine, stager);
    // Only what differs is written, so that a full disk does not fail a repair that needs no room.
    const lost = filesToKeep(kept.files, found).filter(
      (file) => !found.some((each) => isDeepStrictEqual(each, file)),
    );
    if (lost.length > 0) await engine.writeFiles(stager, PROXY_CONFIG_DIRECTORY, lost.map(decoded));
  });
  await ensureDataVolumes(engine, kept);
  const image = await localImageOf(engine, kept);
  await engine.removeContainer(namesOf(kept).container);
  await engine.create(proxyOptions(kept, image));
}

export async function configurationIn(engine: Engine, container: string): Promise<KeptFile[]> {
  const files = await engine.readFolder(container, PROXY_CONFIG_DIRECTORY);
  return files.map(({ name, mode, content }) => ({ name, mode, content: content.toString('base64') }));
}

export function decoded(file: KeptFile): PackedFile {
  return { ...file, content: Buffer.from(file.content, 'base64') };
}

/** "docker rmi --force" takes the name from an image that a container uses, and leaves the image itself. */
export async function localImageOf(engine: Engine, spec: ContainerSpec): Promise<string | undefined> {
  const { reference } = spec.image;
  if (await engine.images.has(reference)) return reference;
  const user = (await engine.ourContainers()).find(({ labels }) => labels[LABEL.source] === reference);
  return user && (await engine.images.has(user.imageId)) ? user.imageId : undefined;
}

export function isHolding(holder: Container | undefined, { incarnation, image }: ContainerSpec): boolean {
  return (
    holder?.state === 'running' &&
    holder.labels[LABEL.incarnation] === incarnation &&
    holder.labels[LABEL.source] === image.reference
  );
}

export async function ensureHolder(engine: Engine, spec: ContainerSpec): Promise<void> {
  const { holder } = namesOf(spec);
  if (isHolding(await engine.container(holder), spec)) return;
  const image = await localImageOf(engine, spec);
  if (image === undefined) return;
  await ensureDataVolumes(engine, spec);
  await engine.removeContainer(holder);
  await engine.create(holderOptions(spec, image));
  await engine.start(holder);
}
