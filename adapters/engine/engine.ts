import type Docker from 'dockerode';
import { PassThrough, type Readable } from 'node:stream';
import { promisify } from 'node:util';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { checkMayPull, IMAGE_LABEL } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import { LABEL } from '../../model/sites/engine';
import { DAY } from '../../model/values/quantities';
import { packTar, visitTar, type PackedFile } from '../formats/archive';
import { capped } from '../system/streams';
import type { EngineCalls, Request } from './calls';

export type Labels = Partial<Record<string, string>>;

export interface Container {
  name: string;
  image: string;
  labels: Labels;
  state: string;
  status: string;
  publishedPorts: number[];
}

export interface Volume {
  name: string;
  labels: Labels;
}

export interface Image {
  id: string;
  reference: string;
  role: string;
  size: number;
}

/** An image may take hours on a poor link, and so may the archive of a large cluster. */
const LONG_DEADLINE = DAY;

/** Log rotation for our containers. By default an engine's log grows without limit, and sites have small disks. */
export const BOUNDED_LOG = { Type: 'json-file', Config: { 'max-size': '10m', 'max-file': '3' } };

/**
 * A Docker-compatible engine. Requests name no API version, so each engine answers in its own.
 * Every change may be repeated, and nothing that lacks our label is altered.
 */
export class Engine {
  constructor(
    private readonly calls: EngineCalls,
    readonly close: () => Promise<void> = () => Promise.resolve(),
  ) {}

  async version(): Promise<string> {
    return (await this.ask('give its version', (docker) => docker.version())).Version;
  }

  /** For the calls that a driver makes and nothing else needs. */
  ask<Value>(action: string, request: Request<Value>): Promise<Value> {
    return this.calls.make(action, request);
  }

  /** Like `ask`, but returns undefined if the engine answers 404. */
  askIfThere<Value>(action: string, request: Request<Value>): Promise<Value | undefined> {
    return this.tolerating(404, action, request);
  }

  async allContainers(): Promise<Container[]> {
    const listed = await this.ask('list containers', (docker) => docker.listContainers({ all: true }));
    return listed.map(({ Names, Image, Labels, State, Status, Ports }) => ({
      name: (Names[0] ?? '').replace(/^\//, ''),
      image: Image,
      labels: (Labels as Labels | null) ?? {},
      state: State,
      status: Status,
      publishedPorts: ((Ports as Docker.Port[] | null) ?? [])
        .filter((p) => p.Type === 'tcp')
        .map((p) => p.PublicPort),
    }));
  }

  async ourContainers(): Promise<Container[]> {
    return (await this.allContainers()).filter(({ labels }) => LABEL.role in labels);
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
    await this.tolerating(304, `start ${name}`, (docker) => docker.getContainer(name).start());
  }

  async stop(name: string): Promise<void> {
    await this.tolerating(304, `stop ${name}`, (docker) => docker.getContainer(name).stop({ t: 15 }));
  }

  async rename(name: string, to: string): Promise<void> {
    await this.ask(`rename ${name}`, (docker) => docker.getContainer(name).rename({ name: to }));
  }

  async removeContainer(name: string): Promise<void> {
    if (!(await this.container(name))) return;
    await this.tolerating(404, `remove ${name}`, (docker) =>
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
    await this.ask(`copy files into ${name}`, async (docker) =>
      docker.getContainer(name).putArchive(await packTar(files), { path }),
    );
  }

  async readSmallFile(name: string, path: string): Promise<Buffer | undefined> {
    let content: Buffer | undefined;
    await this.askIfThere(`read from ${name}`, async (docker) => {
      const tar = await docker.getContainer(name).getArchive({ path });
      await visitTar(capped(tar, 2 * MAX_BYTES.certificateFile, path), async ({ read }) => {
        content = await read();
      });
    });
    return content;
  }

  async ourVolumes(): Promise<Volume[]> {
    const listed = await this.ask('list volumes', (docker) =>
      docker.listVolumes({ filters: { label: [LABEL.role] } }),
    );
    const volumes = listed.Volumes as Docker.VolumeInspectInfo[] | null;
    return (volumes ?? []).map(({ Name, Labels }) => ({ name: Name, labels: Labels }));
  }

  async ensureVolume(name: string, labels: Record<string, string>): Promise<void> {
    const found = await this.tolerating(404, `inspect ${name}`, (docker) => docker.getVolume(name).inspect());
    if (!found)
      await this.ask(`create ${name}`, (docker) => docker.createVolume({ Name: name, Labels: labels }));
    else if (!(found.Labels as Labels | null)?.[LABEL.role]) throw notOurs('volume', name);
  }

  async mountpointOf(volume: string): Promise<string> {
    return (await this.ask(`inspect ${volume}`, (docker) => docker.getVolume(volume).inspect())).Mountpoint;
  }

  /** Does not check our label, so pass only a volume that `ourVolumes` returned. */
  async removeVolume({ name }: Volume): Promise<void> {
    await this.tolerating(404, `remove ${name}`, (docker) => docker.getVolume(name).remove());
  }

  async ourImages(): Promise<Image[]> {
    const listed = await this.ask('list images', (docker) =>
      docker.listImages({ filters: { label: [IMAGE_LABEL] } }),
    );
    return listed.map(({ Id, RepoTags, RepoDigests, Labels, Size }) => ({
      id: Id,
      reference: RepoTags?.[0] ?? RepoDigests?.[0] ?? Id,
      role: Labels[IMAGE_LABEL] ?? '',
      size: Size,
    }));
  }

  async layersOfOurImages(): Promise<string[][]> {
    const inspected = (await this.ourImages()).map(({ id }) =>
      this.askIfThere('inspect an image', (docker) => docker.getImage(id).inspect()),
    );
    return (await Promise.all(inspected)).map((image) => image?.RootFS.Layers ?? []);
  }

  async hasImage(reference: string): Promise<boolean> {
    return (
      (await this.tolerating(404, 'inspect an image', (docker) => docker.getImage(reference).inspect())) !==
      undefined
    );
  }

  async loadImage(archive: Readable): Promise<void> {
    await this.withProgress('load the image', (docker) => docker.loadImage(archive));
  }

  async pullImage(reference: string): Promise<void> {
    checkMayPull(reference);
    try {
      await this.withProgress(`pull ${reference}`, (docker) => docker.pull(reference));
    } catch (error) {
      if (!hasCode(error, 'EngineRefused')) throw error;
      // The engine gives the same status for a network failure, which is worth retrying, as for a missing image.
      if (/not found|unknown|denied|unauthorized|no space|x509/i.test(messageOf(error))) throw error;
      throw new BeachheadError('Unavailable', messageOf(error));
    }
  }

  /** Leaves an image that a container still uses, and says so by returning false. */
  async removeImage({ reference }: Image): Promise<boolean> {
    return (
      (await this.tolerating(409, `remove ${reference}`, (docker) => docker.getImage(reference).remove())) !==
      undefined
    );
  }

  /** These calls answer 200 at once, and report a failure in their progress stream. */
  private async withProgress(action: string, request: Request<NodeJS.ReadableStream>): Promise<void> {
    const follow = async (docker: Docker): Promise<{ error?: string }[]> =>
      promisify(docker.modem.followProgress.bind(docker.modem))(await request(docker)) as Promise<
        { error?: string }[]
      >;
    const failure = (await this.calls.make(action, follow, LONG_DEADLINE)).find(({ error }) => error)?.error;
    if (failure) throw new BeachheadError('EngineRefused', `The engine could not ${action}: ${failure}`);
  }

  private tolerating<Value>(
    status: number,
    action: string,
    request: Request<Value>,
  ): Promise<Value | undefined> {
    return this.ask(action, (docker) =>
      request(docker).catch((error: unknown) => {
        if ((error as { statusCode?: number }).statusCode === status) return undefined;
        throw error;
      }),
    );
  }
}

export function notOurs(kind: string, name: string): BeachheadError {
  return new BeachheadError(
    'Conflict',
    `A ${kind} named ${name} exists that Beachhead did not make. Rename or remove it, then try again.`,
  );
}
