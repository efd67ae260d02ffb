import { createReadStream } from 'node:fs';
import { mkdtemp, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import {
  blobsOfLayer,
  imageIndex,
  imageRecord,
  imageSource,
  isSafeToPull,
  variantsOf,
  withVariant,
  type BlobReference,
  type ImageBlobs,
  type ImageIndex,
  type ImageRecord,
  type ImageRole,
  type ImageSource,
  type Layer,
  type StoredVariant,
} from '../../model/fleet/images';
import type { Settings } from '../../model/settings';
import { parseJson } from '../../model/values/parse';
import { gzipFile, isGzipped } from '../formats/gzip';
import {
  assembleImage,
  describeImageArchive,
  diffIdsOf,
  extractFiles,
  type ImageArchive,
} from '../formats/image-archive';
import { sha256, sha256OfFile } from '../pki/digest';
import { Collection } from './collection';
import { deltasFor, type Blobs } from './image-deltas';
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
    const replaced = before && variantsOf(before).find((each) => each.architecture === architecture);
    const held = before?.reference === reference && replaced;
    if (held && held.id !== id) {
      throw new BeachheadError(
        'Conflict',
        `The store has another image tagged ${reference}, and nodes that have it would keep it. Use a new tag.`,
      );
    }
    if (held && (await this.holdsWhole(held))) return before;
    const earlier = await this.readIndex(replaced?.index).catch(ignoreDamage);
    const folder = await mkdtemp(`${path}.`);
    const blobs = await this.keepParts(path, described, earlier, folder).finally(() =>
      rm(folder, { recursive: true }),
    );
    const record = withVariant(before, image, { id, architecture, ...blobs });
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

  private async blobsOf(variants: ImageBlobs[]): Promise<Set<string>> {
    const blobs = variants.flatMap(({ archive, xzArchive, index }) => [archive, xzArchive, index]);
    for (const index of new Map(variants.map((each) => [each.index?.digest, each.index])).values())
      blobs.push(...((await this.readIndex(index))?.layers.flatMap(blobsOfLayer) ?? []));
    return new Set(blobs.flatMap((blob) => blob?.digest ?? []));
  }

  private async readIndex(index: BlobReference | undefined): Promise<ImageIndex | undefined> {
    if (!index) return undefined;
    const object = imageObject(index.digest);
    const text = await readWhole(this.store, object);
    return text && parseJson(imageIndex, String(text), `the object ${object}`);
  }

  /**
   * Stores each layer separately, so that a host which upgrades downloads only the layers that it lacks. A host that
   * joins uses a whole archive.
   */
  private async keepParts(
    path: string,
    { image, configuration, layers: names }: ImageArchive,
    earlier: ImageIndex | undefined,
    folder: string,
  ): Promise<Pick<StoredVariant, keyof ImageBlobs>> {
    const found = await extractFiles(path, [...names, ...names.map((name) => `${name}.xz`)], folder);
    const saved = names.flatMap((name) => found.get(name) ?? []);
    if (saved.length === 0 || saved.length < names.length) return { archive: await this.keep(path) };
    const xzFiles = names.flatMap((name) => found.get(`${name}.xz`) ?? []);
    const hasXz = xzFiles.length === names.length;

    const blobs: Blobs = {
      read: ({ digest }) => readWhole(this.store, imageObject(digest)),
      write: (content) => this.keepBytes(content),
    };
    const diffIds = diffIdsOf(configuration);
    const files: string[] = [];
    const layers: Layer[] = [];
    for (const [position, each] of saved.entries()) {
      const file = (await isGzipped(each)) ? each : await gzipFile(each);
      const xz = hasXz ? xzFiles[position] : undefined;
      const layer = { ...(await this.keep(file)), xz: xz === undefined ? undefined : await this.keep(xz) };
      const placed = { layer, file, diffId: diffIds[position] ?? '', depth: saved.length - 1 - position };
      layers.push({ ...layer, deltas: earlier && (await deltasFor(placed, earlier, blobs)) });
      files.push(file);
    }
    const index = await this.keepBytes(
      Buffer.from(JSON.stringify({ format: 1, configuration, layers } satisfies ImageIndex)),
    );
    if (!hasXz) return { archive: await this.keep(path), index };

    const keepArchive = async (files: string[]): Promise<BlobReference> => {
      const archive = join(folder, 'archive');
      await writeFile(archive, assembleImage({ reference: image.reference, configuration, held: 0, files }));
      return this.keep(archive);
    };
    // Only the node's image is fetched by the join script.
    const xzArchive = image.role === 'node' ? await keepArchive(xzFiles) : undefined;
    return { archive: await keepArchive(files), xzArchive, index };
  }

  private keepBytes(content: Buffer): Promise<BlobReference> {
    return this.write({ digest: sha256(content), size: content.length }, content);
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
