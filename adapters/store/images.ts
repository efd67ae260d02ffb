import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { BeachheadError } from '../../model/errors';
import {
  imageRecord,
  isSafeToPull,
  type BlobReference,
  type ImageIndex,
  type ImageRecord,
  type ImageRole,
  type ImageSource,
} from '../../model/fleet/images';
import type { Settings } from '../../model/settings';
import { describeImageArchive, visitLayers, type ImageArchive } from '../formats/image-archive';
import { sha256, sha256OfFile } from '../pki/digest';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

/** The images that sites run: from a registry where the settings name one, and otherwise from the store. */
export class Images {
  private readonly records: Collection<typeof imageRecord>;

  constructor(
    private readonly store: ObjectStore,
    private readonly inRegistry: Settings['images'],
  ) {
    this.records = new Collection(store, 'images', imageRecord);
  }

  async find(role: ImageRole): Promise<ImageSource | undefined> {
    const reference = this.inRegistry[role];
    if (reference !== undefined) return { reference };
    const record = await this.records.get(role);
    return record && { reference: record.reference, archive: record.archive, index: record.index };
  }

  /**
   * The node image for a Swarm service. Swarm pulls an image that is named by a tag, so if an untrusted registry could
   * serve that tag, the image is named by its id.
   */
  async findForSwarm(): Promise<ImageSource | undefined> {
    const source = await this.find('node');
    if (!source || isSafeToPull(source.reference)) return source;
    const record = await this.records.get('node');
    return record && { ...source, reference: `sha256:${record.id}` };
  }

  async require(role: ImageRole): Promise<ImageSource> {
    const source = await this.find(role);
    if (!source) throw new BeachheadError('NotFound', missingImage(role));
    return source;
  }

  async push(path: string): Promise<ImageRecord> {
    const described = await describeImageArchive(path);
    const { image } = described;
    const before = await this.records.get(image.role);
    if (before?.reference === image.reference && before.id !== image.id) {
      throw new BeachheadError(
        'Conflict',
        `The store has another image tagged ${image.reference}, and nodes that have it would keep it. Use a new tag.`,
      );
    }
    const [archive, index] = await Promise.all([this.keep(path), this.keepLayers(path, described)]);
    const record: ImageRecord = { format: 1, ...image, archive, index };
    await this.records.put(image.role, record);
    return record;
  }

  /**
   * Stores each layer separately, so that a host which upgrades downloads only the layers that it lacks. A host that
   * joins uses the whole archive.
   */
  private async keepLayers(
    path: string,
    { configuration, layers: names }: ImageArchive,
  ): Promise<BlobReference | undefined> {
    const kept = new Map<string, BlobReference>();
    await visitLayers(path, names, async (name, file) => {
      kept.set(name, await this.keep(file));
    });
    const layers = names.flatMap((name) => kept.get(name) ?? []);
    if (layers.length === 0 || layers.length < names.length) return undefined;
    const index = Buffer.from(JSON.stringify({ format: 1, configuration, layers } satisfies ImageIndex));
    await this.store.write(imageObject(sha256(index)), index);
    return { digest: sha256(index), size: index.length };
  }

  private async keep(path: string): Promise<BlobReference> {
    const [digest, { size }] = await Promise.all([sha256OfFile(path), stat(path)]);
    await this.store.write(imageObject(digest), createReadStream(path));
    return { digest, size };
  }
}

export function imageObject(digest: string): string {
  return `image-archives/${digest}`;
}

export function missingImage(role: ImageRole): string {
  return `The server has no ${role} image. Run "beachhead image push", or name one in a registry as images.${role} in the settings.`;
}
