import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { BeachheadError } from '../../model/errors';
import { imageRecord, type ImageRecord, type ImageRole, type ImageSource } from '../../model/image';
import type { Settings } from '../../model/settings';
import { sha256OfFile } from '../digest';
import { describeImageArchive } from '../image-archive';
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
    return record && { reference: record.reference, archive: record.archive };
  }

  async require(role: ImageRole): Promise<ImageSource> {
    const source = await this.find(role);
    if (!source) throw new BeachheadError('NotFound', missingImage(role));
    return source;
  }

  async push(path: string): Promise<ImageRecord> {
    const [image, digest, { size }] = await Promise.all([
      describeImageArchive(path),
      sha256OfFile(path),
      stat(path),
    ]);
    const before = await this.records.get(image.role);
    if (before?.reference === image.reference && before.id !== image.id) {
      throw new BeachheadError(
        'Conflict',
        `The store has another image tagged ${image.reference}, and nodes that have it would keep it. Use a new tag.`,
      );
    }
    const record: ImageRecord = { format: 1, ...image, archive: { digest, size } };
    await this.store.write(imageObject(digest), createReadStream(path));
    await this.records.put(image.role, record);
    return record;
  }
}

export function imageObject(digest: string): string {
  return `image-archives/${digest}`;
}

export function missingImage(role: ImageRole): string {
  return (
    `The server has no ${role} image. Build it with "npm run images" and upload it with ` +
    `"beachhead image push FILE", or name one in a registry as images.${role} in the settings.`
  );
}
