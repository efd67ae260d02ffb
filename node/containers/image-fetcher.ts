import { Mutex } from 'async-mutex';
import { createReadStream } from 'node:fs';
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Engine } from '../../adapters/engine/engine';
import { factsOf } from '../../adapters/engine/facts';
import { assembleImage, diffIdsOf } from '../../adapters/formats/image-archive';
import type { Downloads } from '../../adapters/gateway/downloads';
import { unlessMissing } from '../../adapters/system/files';
import {
  blobsFor,
  blobsOfLayer,
  imageIndex,
  layersInCommon,
  type ImageIndex,
  type ImageSource,
} from '../../model/fleet/images';
import { needsWholeArchives, type EngineFacts } from '../../model/nodes/engines';
import { bytesPerSecond } from '../../model/values/link-policy';
import { parseJson } from '../../model/values/parse';
import { LayerFetcher, type Download, type HeldImage } from './layer-fetcher';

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
        const blobs = [index, ...parts.layers.flatMap(blobsOfLayer)];
        await this.keepOnly([...blobs.map(({ digest }) => digest), ...diffIdsOf(parts.configuration)]);
        await this.loadLayers(reference, parts, download, facts);
      } else {
        await this.keepOnly([archive.digest]);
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
    const wanted = diffIdsOf(configuration);
    const ours = await this.heldImages();
    const [nearest] = ours
      .map(({ id, diffIds }) => ({ id, held: layersInCommon(wanted, diffIds) }))
      .sort((a, b) => b.held - a.held);
    const held = nearest?.held ?? 0;
    const fetcher = new LayerFetcher({
      images,
      held: ours,
      download,
      folder: this.folder,
      log: this.downloads.log,
    });
    const files: string[] = [];
    for (const [index, layer] of layers.entries())
      if (index >= held) files.push(await fetcher.fetch(layer, wanted[index] ?? ''));

    const parts = { reference, configuration, held, files };
    if (nearest && held > 0 && needsWholeArchives(facts))
      await images.save(nearest.id, (saved) => images.load(reference, assembleImage({ ...parts, saved })));
    else await images.load(reference, assembleImage(parts));
  }

  private async heldImages(): Promise<HeldImage[]> {
    const held: HeldImage[] = [];
    for (const { id } of await this.engine.images.ours()) {
      const layers = (await this.engine.images.inspect(id))?.RootFS.Layers ?? [];
      held.push({ id, diffIds: layers.map((each) => each.replace('sha256:', '')) });
    }
    return held;
  }

  private async keepOnly(names: string[]): Promise<void> {
    for (const name of (await unlessMissing(readdir(this.folder))) ?? [])
      if (!names.includes(name)) await rm(join(this.folder, name));
  }
}
