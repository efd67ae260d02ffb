import type Docker from 'dockerode';
import { randomUUID } from 'node:crypto';
import { PassThrough } from 'node:stream';
import { BeachheadError } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { LABEL } from '../../model/sites/engine';
import { packTar, visitTar, type PackedFile } from '../formats/archive';
import { capped } from '../system/streams';
import { LONG_DEADLINE, type EngineCalls, type Request } from './calls';
import { EngineImages } from './images';

export type Labels = Partial<Record<string, string>>;

export interface Container {
  name: string;
  image: string;
  imageId: string;
  labels: Labels;
  state: string;
  status: string;
  publishedPorts: number[];
}

export interface Volume {
  name: string;
  labels: Labels;
}

/** Log rotation for our containers. By default an engine's log grows without limit, and sites have small disks. */
export const BOUNDED_LOG = { Type: 'json-file', Config: { 'max-size': '10m', 'max-file': '3' } };

const COPY_MARKER = '.beachhead-copy';

/**
 * A Docker-compatible engine. Requests name no API version, so each engine answers in its own.
 * Every change may be repeated, and nothing that lacks our label is altered.
 */
export class Engine {
  readonly images: EngineImages;

  constructor(
    private readonly calls: EngineCalls,
    readonly close: () => Promise<void> = () => Promise.resolve(),
  ) {
    this.images = new EngineImages(calls);
  }

  /** For the calls that a driver makes and nothing else needs. */
  ask<Value>(action: string, request: Request<Value>): Promise<Value> {
    return this.calls.make(action, request);
  }

  /** Like `ask`, but returns undefined if the engine answers 404. */
  askIfThere<Value>(action: string, request: Request<Value>): Promise<Value | undefined> {
    return this.calls.tolerating(404, action, request);
  }

  async allContainers(filters: Record<string, string[]> = {}): Promise<Container[]> {
    const listed = await this.ask('list containers', (docker) =>
      docker.listContainers({ all: true, filters }),
    );
    return listed.map(({ Names, Image, ImageID, Labels, State, Status, Ports }) => ({
      name: (Names[0] ?? '').replace(/^\//, ''),
      image: Image,
      imageId: ImageID,
      labels: (Labels as Labels | null) ?? {},
      state: State,
      status: Status,
      publishedPorts: ((Ports as Docker.Port[] | null) ?? [])
        .filter((p) => p.Type === 'tcp')
        .map((p) => p.PublicPort),
    }));
  }

  ourContainers(): Promise<Container[]> {
    return this.allContainers({ label: [LABEL.role] });
  }

  /** Refuses a container that has one of our names but is somebody else's. */
  async container(name: string): Promise<Container | undefined> {
    const found = (await this.allContainers()).find((each) => each.name === name);
    if (found && !(LABEL.role in found.labels)) throw notOurs('container', name);
    return found;
  }

  inspect(name: string): Promise<Docker.ContainerInspectInfo> {
    return this.ask(`inspect ${name}`, (docker) => docker.getContainer(name).inspect());
  }

  async create(options: Docker.ContainerCreateOptions & { name: string }): Promise<void> {
    await this.ask(`create ${options.name}`, (docker) => docker.createContainer(options));
  }

  async start(name: string): Promise<void> {
    await this.calls.tolerating(304, `start ${name}`, (docker) => docker.getContainer(name).start());
  }

  async stop(name: string, seconds = 15): Promise<void> {
    await this.calls.tolerating(304, `stop ${name}`, (docker) =>
      docker.getContainer(name).stop({ t: seconds }),
    );
  }

  async unpause(name: string): Promise<void> {
    await this.ask(`resume ${name}`, (docker) => docker.getContainer(name).unpause());
  }

  async rename(name: string, to: string): Promise<void> {
    await this.ask(`rename ${name}`, (docker) => docker.getContainer(name).rename({ name: to }));
  }

  async removeContainer(name: string): Promise<void> {
    if (!(await this.container(name))) return;
    await this.calls.tolerating(404, `remove ${name}`, (docker) =>
      docker.getContainer(name).remove({ force: true, v: true }),
    );
  }

  async logs(name: string, tail: number): Promise<string> {
    return this.textOf(
      await this.ask(`read the log of ${name}`, (docker) =>
        docker.getContainer(name).logs({ stdout: true, stderr: true, tail }),
      ),
    );
  }

  /** Each line starts with its time. `since` only spares the engine work: earlier lines of that second are given too. */
  async timedLog(name: string, tail: number, since: string): Promise<string> {
    const options = { stdout: true, stderr: true, timestamps: true, tail };
    const seconds = Math.floor(Date.parse(since) / 1000) || undefined;
    return this.textOf(
      await this.ask(`read the log of ${name}`, (docker) =>
        docker.getContainer(name).logs({ ...options, ...(seconds && { since: seconds }) }),
      ),
    );
  }

  /** Decodes a log from the engine's format, which multiplexes standard output and standard error in frames. */
  async textOf(framed: unknown): Promise<string> {
    if (!Buffer.isBuffer(framed)) return '';
    const source = new PassThrough();
    const chunks: Buffer[] = [];
    const sink = new PassThrough().on('data', (chunk: Buffer) => chunks.push(chunk));
    this.calls.docker.modem.demuxStream(source, sink, sink);
    await new Promise((resolve) => source.on('end', resolve).end(framed));
    return Buffer.concat(chunks).toString();
  }

  /** Gives the exit status. */
  async awaitExit(name: string): Promise<number> {
    const wait: Request<{ StatusCode: number }> = (docker) => docker.getContainer(name).wait();
    return (await this.calls.make(`wait for ${name}`, wait, LONG_DEADLINE)).StatusCode;
  }

  /** Works on a container that has never run, which is how a volume is filled. */
  async writeFiles(name: string, path: string, files: PackedFile[]): Promise<void> {
    // Podman answers 200 before it copies, and only logs a failure. It stops at the first, so the last file is proof.
    const marker = { name: COPY_MARKER, mode: 0o600, content: randomUUID() };
    await this.ask(`copy files into ${name}`, async (docker) =>
      docker.getContainer(name).putArchive(await packTar([...files, marker]), { path }),
    );
    if (String(await this.readSmallFile(name, `${path}/${marker.name}`)) !== marker.content)
      throw new BeachheadError(
        'EngineRefused',
        `The engine could not copy files into ${name}. Its disk may be full; its own log has the cause.`,
      );
  }

  async readSmallFile(
    name: string,
    path: string,
    limit = 2 * MAX_BYTES.certificateFile,
  ): Promise<Buffer | undefined> {
    let content: Buffer | undefined;
    await this.askIfThere(`read from ${name}`, async (docker) => {
      const tar = await docker.getContainer(name).getArchive({ path });
      await visitTar(capped(tar, limit, path), async ({ read }) => {
        content = await read();
      });
    });
    return content;
  }

  /** The plain files that are directly in a small folder. */
  async readFolder(name: string, path: string): Promise<(PackedFile & { content: Buffer })[]> {
    const files: (PackedFile & { content: Buffer })[] = [];
    await this.ask(`read from ${name}`, async (docker) => {
      const tar = await docker.getContainer(name).getArchive({ path });
      await visitTar(capped(tar, 2 * MAX_BYTES.unpackedTarball, path), async (entry) => {
        // The archive's names start with the folder's own.
        const [, file, ...deeper] = entry.name.split('/').filter((part) => part !== '');
        if (entry.type !== 'file' || file === undefined || deeper.length > 0 || file === COPY_MARKER) return;
        files.push({ name: file, mode: entry.mode & 0o777, content: await entry.read() });
      });
    });
    return files;
  }

  async ourVolumes(): Promise<Volume[]> {
    const listed = await this.ask('list volumes', (docker) =>
      docker.listVolumes({ filters: { label: [LABEL.role] } }),
    );
    const volumes = listed.Volumes as Docker.VolumeInspectInfo[] | null;
    return (volumes ?? []).map(({ Name, Labels }) => ({ name: Name, labels: Labels }));
  }

  async ensureVolume(name: string, labels: Record<string, string>): Promise<void> {
    const found = await this.calls.tolerating(404, `inspect ${name}`, (docker) =>
      docker.getVolume(name).inspect(),
    );
    if (!found)
      await this.ask(`create ${name}`, (docker) => docker.createVolume({ Name: name, Labels: labels }));
    else if (!(found.Labels as Labels | null)?.[LABEL.role]) throw notOurs('volume', name);
  }

  async mountpointOf(volume: string): Promise<string> {
    return (await this.ask(`inspect ${volume}`, (docker) => docker.getVolume(volume).inspect())).Mountpoint;
  }

  /** Does not check our label, so pass only a volume that `ourVolumes` returned. */
  async removeVolume({ name }: Volume): Promise<void> {
    await this.calls.tolerating(404, `remove ${name}`, (docker) => docker.getVolume(name).remove());
  }
}

export function notOurs(kind: string, name: string): BeachheadError {
  return new BeachheadError(
    'Conflict',
    `A ${kind} named ${name} exists that Beachhead did not make. Rename or remove it, then try again.`,
  );
}
