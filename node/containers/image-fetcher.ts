import { Mutex } from 'async-mutex';
import { createReadStream } from 'node:fs';
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import type { Engine } from '../../adapters/engine/engine';
import { factsOf } from '../../adapters/engine/facts';
import { assembleImage } from '../../adapters/formats/image-archive';
import type { Downloads } from '../../adapters/gateway/downloads';
import { unlessMissing } from '../../adapters/system/files';
import {
  blobsFor,
  imageIndex,
  layersInCommon,
  type BlobReference,
  type ImageIndex,
  type ImageSource,
} from '../../model/fleet/images';
import { needsWholeArchives, type EngineFacts } from '../../model/nodes/engines';
import { bytesPerSecond } from '../../model/values/link-policy';
import { parseJson } from '../../model/values/parse';

type Download = (blob: BlobReference) => Promise<string>;

const layered = z.object({ rootfs: z.object({ diff_ids: z.array(z.string()) }) });

// When a link drops, Temporal retries a step whose first try may still be running here.
const fetching = new Mutex();

/** Gets an image onto a node's engine, downloading only the layers that the engine lacks. */
export class ImageFetcher {
  constructor(
    private readonly engine: Engine,
    private readonly downloads: Downloads,
    private readonly folder: string,
  ) {}

  fetch(image: ImageSource, signal: AbortSignal, bandwidth?: string): Promise<void> {
    const { images } = this.engine;
    const { reference } = image;
    const rate = bandwidth === undefined ? undefined : bytesPerSecond(bandwidth);
    const download: Download = (blob) => this.downloads.imageBlob(blob, this.folder, signal, rate);
    return fetching.runExclusive(async () => {
      if (await images.has(reference)) return;
      const facts = await factsOf(this.engine);
      const { archive, index } = blobsFor(image, facts.architecture);
      if (!archive) return images.pull(reference);
      if (index) {
        const parts = parseJson(
          imageIndex,
          await readFile(await download(index), 'utf8'),
          "the image's index",
        );
        await this.keepOnly([index, ...parts.layers]);
        await this.loadLayers(reference, parts, download, facts);
      } else {
        await this.keepOnly([archive]);
        await images.load(reference, createReadStream(await download(archive)));
      }
      return this.keepOnly([]);
    });
  }

  private async loadLayers(
    reference: string,
    { configuration, layers }: ImageIndex,
    download: Download,
    facts: EngineFacts,
  ): Promise<void> {
    const { images } = this.engine;
    const nearest = await this.nearestTo(layered.parse(JSON.parse(configuration)).rootfs.diff_ids);
    const held = nearest?.held ?? 0;
    const files: string[] = [];
    for (const layer of layers.slice(held)) files.push(await download(layer));

    const parts = { reference, configuration, held, files };
    if (nearest && needsWholeArchives(facts))
      await images.save(nearest.id, (saved) => images.load(reference, assembleImage({ ...parts, saved })));
    else await images.load(reference, assembleImage(parts));
  }

  /** The image of ours that has the most of the wanted layers, if any has one. */
  private async nearestTo(wanted: string[]): Promise<{ id: string; held: number } | undefined> {
    let nearest: { id: string; held: number } | undefined;
    for (const { id } of await this.engine.images.ours()) {
      const held = layersInCommon(wanted, (await this.engine.images.inspect(id))?.RootFS.Layers ?? []);
      if (held > (nearest?.held ?? 0)) nearest = { id, held };
    }
    return nearest;
  }

  private async keepOnly(blobs: BlobReference[]): Promise<void> {
    for (const name of (await unlessMissing(readdir(this.folder))) ?? [])
      if (!blobs.some(({ digest }) => digest === name)) await rm(join(this.folder, name));
  }
}
