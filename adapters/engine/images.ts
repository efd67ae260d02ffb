import type Docker from 'dockerode';
import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { promisify } from 'node:util';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { checkMayPull, IMAGE_LABEL } from '../../model/fleet/images';
import { HELPER_ROLE, LABEL } from '../../model/sites/engine';
import { LONG_DEADLINE, type EngineCalls, type Request } from './calls';

export interface Image {
  id: string;
  reference: string;
  role: string;
  size: number;
}

/** The images that an engine holds. */
export class EngineImages {
  constructor(private readonly calls: EngineCalls) {}

  async ours(): Promise<Image[]> {
    const listed = await this.calls.make('list images', (docker) =>
      docker.listImages({ filters: { label: [IMAGE_LABEL] } }),
    );
    return listed.map(({ Id, RepoTags, RepoDigests, Labels, Size }) => ({
      id: Id,
      reference: RepoTags?.[0] ?? RepoDigests?.[0] ?? Id,
      role: Labels[IMAGE_LABEL] ?? '',
      size: Size,
    }));
  }

  inspect(reference: string): Promise<Docker.ImageInspectInfo | undefined> {
    return this.calls.tolerating(404, 'inspect an image', (docker) => docker.getImage(reference).inspect());
  }

  async has(reference: string): Promise<boolean> {
    return (await this.inspect(reference)) !== undefined;
  }

  /** Gives `use` what "docker save" would write. */
  save(id: string, use: (archive: Readable) => Promise<void>): Promise<void> {
    const request: Request<void> = async (docker) => use(Readable.from(await docker.getImage(id).get()));
    return this.calls.make('save an image', request, LONG_DEADLINE);
  }

  /** Loads an archive that holds `reference`. If it fails, the engine does not have that image. */
  async load(reference: string, archive: Readable): Promise<void> {
    // The containerd store keeps the tag even if it could not unpack a layer, and some versions report success. Creating
    // a container unpacks again, and does report the failure.
    const options = {
      name: `beachhead-${HELPER_ROLE}-${randomBytes(4).toString('hex')}`,
      Image: reference,
      Labels: { [LABEL.role]: HELPER_ROLE },
      HostConfig: { NetworkMode: 'none' },
    };
    try {
      await this.withProgress('load the image', (docker) => docker.loadImage(archive));
      await this.calls.make(`unpack ${reference}`, async (docker) => {
        await (await docker.createContainer(options)).remove({ v: true });
      });
    } catch (error) {
      await this.remove(reference).catch(() => undefined);
      throw error;
    }
  }

  async pull(reference: string): Promise<void> {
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
  async remove(reference: string): Promise<boolean> {
    const request: Request<unknown> = (docker) => docker.getImage(reference).remove();
    return (await this.calls.tolerating(409, `remove ${reference}`, request)) !== undefined;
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
}
