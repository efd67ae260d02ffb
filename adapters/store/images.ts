import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import {
  imageIndex,
  imageRecord,
  imageSource,
  isSafeToPull,
  variantsOf,
  withVariant,
  type BlobReference,
  type ImageIndex,
  type ImageRecord,
  type ImageRole,
  type ImageSource,
  type StoredVariant,
} from '../../model/fleet/images';
import type { Settings } from '../../model/settings';
import { parseJson } from '../../model/values/parse';
import { describeImageArchive, visitLayers, type ImageArchive } from '../formats/image-archive';
import { sha256, sha256OfFile } from '../pki/digest';
import { Collection } from './collection';
import { digestOf, readWhole, type ObjectStore } from './object-store';

const unusedMark = z.object({ format: z.literal(1), at: z.iso.datetime() });

/** The images that sites run: from a registry where the settings name one, and otherwise from the store. */
export class Images {
  readonly records: Collection<typeof imageRecord>;
  readonly unusedSince: Collection<typeof unusedMark>;

  constructor(
    private readonly store: ObjectStore,
    private readonly inRegistry: Settings['images'],
  ) {
    this.records = new Collection(store, 'images', imageRecord);
    this.unusedSince = new Collection(store, 'unused-images', unusedMark, { disposable: true });
  }

  async find(role: ImageRole): Promise<ImageSource | undefined> {
    const reference = this.inRegistry[role];
    if (reference !== undefined) return { reference };
    const record = await this.records.get(role);
    return record && imageSource.parse(record);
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
    const before = await this.records.getIfSound(image.role);
    const { id, architecture, reference } = image;
    const held =
      before?.reference === reference &&
      variantsOf(before).find((each) => each.architecture === architecture);
    if (held && held.id !== id) {
      throw new BeachheadError(
        'Conflict',
        `The store has another image tagged ${reference}, and nodes that have it would keep it. Use a new tag.`,
      );
    }
    if (held && (await this.holdsWhole(held))) return before;
    const [archive, index] = await Promise.all([this.keep(path), this.keepLayers(path, described)]);
    const record = withVariant(before, image, { id, architecture, archive, index });
    await this.records.put(image.role, record);
    return record;
  }

  /**
   * Deletes the objects that neither the stored images nor `others` have needed since `before`, and counts them. An
   * object's own date would not do: an image that was pushed long ago may have been replaced only a moment ago.
   */
  async collect(others: ImageSource[], before: number): Promise<number> {
    const stored = (await this.store.list(imageObject(''))).map((key) => key.slice(imageObject('').length));
    const inUse = await this.blobsInUse(others);
    const unused = stored.filter((digest) => !inUse.has(digest));
    for (const digest of await this.unusedSince.names())
      if (!unused.includes(digest)) await this.unusedSince.delete(digest);
    let count = 0;
    for (const digest of unused) {
      const mark = await this.unusedSince.get(digest);
      if (!mark) await this.unusedSince.put(digest, { format: 1, at: new Date().toISOString() });
      else if (Date.parse(mark.at) < before) {
        await this.store.delete(imageObject(digest));
        await this.unusedSince.delete(digest);
        count++;
      }
    }
    return count;
  }

  /** The digests of all the objects that the stored images and `others` consist of. */
  private async blobsInUse(others: ImageSource[]): Promise<Set<string>> {
    const images = [...(await this.records.all()), ...others];
    return this.blobsOf(images.flatMap((each) => [each, ...(each.others ?? [])]));
  }

  /** Reads every object, so that pushing an image again mends a damaged one. */
  private async holdsWhole(variant: StoredVariant): Promise<boolean> {
    const digests = await this.blobsOf([variant]).catch(ignoreDamage);
    for (const digest of digests ?? []) {
      const found = await this.store.open(imageObject(digest));
      if (!found || (await digestOf(found.content)) !== digest) return false;
    }
    return digests !== undefined;
  }

  private async blobsOf(variants: Pick<ImageSource, 'archive' | 'index'>[]): Promise<Set<string>> {
    const digests = new Set(variants.flatMap(({ archive }) => archive?.digest ?? []));
    for (const digest of new Set(variants.flatMap(({ index }) => index?.digest ?? []))) {
      const text = await readWhole(this.store, imageObject(digest));
      const layers = text
        ? parseJson(imageIndex, String(text), `the object ${imageObject(digest)}`).layers
        : [];
      for (const each of [{ digest }, ...layers]) digests.add(each.digest);
    }
    return digests;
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
    return this.write({ digest: sha256(index), size: index.length }, index);
  }

  private async keep(path: string): Promise<BlobReference> {
    const [digest, { size }] = await Promise.all([sha256OfFile(path), stat(path)]);
    return this.write({ digest, size }, createReadStream(path));
  }

  private async write(blob: BlobReference, content: Buffer | Readable): Promise<BlobReference> {
    // An old image may be pushed again, and must not be collected before its record is written.
    await this.unusedSince.delete(blob.digest);
    await this.store.write(imageObject(blob.digest), content);
    return blob;
  }
}

export function imageObject(digest: string): string {
  return `image-archives/${digest}`;
}

export function missingImage(role: ImageRole): string {
  return `The server has no ${role} image. Run "beachhead image push", or name one in a registry as images.${role} in the settings.`;
}
