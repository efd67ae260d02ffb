import { Mutex } from 'async-mutex';
import { createReadStream } from 'node:fs';
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import type { Engine } from '../../adapters/engine/engine';
import { streamTar, type StreamedFile } from '../../adapters/formats/archive';
import type { Downloads } from '../../adapters/gateway/downloads';
import { unlessMissing } from '../../adapters/system/files';
import { hasCode } from '../../model/errors';
import {
  imageIndex,
  layersHeld,
  type BlobReference,
  type ImageIndex,
  type ImageSource,
} from '../../model/fleet/images';
import { bytesPerSecond } from '../../model/values/link-policy';
import { parseJson } from '../../model/values/parse';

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

  fetch({ reference, archive, index }: ImageSource, signal: AbortSignal, bandwidth?: string): Promise<void> {
    const rate = bandwidth === undefined ? undefined : bytesPerSecond(bandwidth);
    const download = (blob: BlobReference): Promise<string> =>
      this.downloads.imageBlob(blob, this.folder, signal, rate);
    return fetching.runExclusive(async () => {
      if (await this.engine.hasImage(reference)) return;
      if (!archive) return this.engine.pullImage(reference);
      if (index) {
        const parts = parseJson(
          imageIndex,
          await readFile(await download(index), 'utf8'),
          "the image's index",
        );
        await this.keepOnly([index, ...parts.layers]);
        await this.loadLayers(reference, parts, download);
      } else {
        await this.keepOnly([archive]);
        await this.engine.loadImage(createReadStream(await download(archive)));
      }
      return this.keepOnly([]);
    });
  }

  private async loadLayers(
    reference: string,
    { configuration, layers }: ImageIndex,
    download: (blob: BlobReference) => Promise<string>,
  ): Promise<void> {
    const small = (name: string, text: string): StreamedFile => ({
      name,
      size: Buffer.byteLength(text),
      content: Buffer.from(text),
    });
    const manifest = [
      { Config: 'config.json', RepoTags: [reference], Layers: layers.map(({ digest }) => digest) },
    ];
    const loadFrom = async (first: number): Promise<void> => {
      const files = [small('manifest.json', JSON.stringify(manifest)), small('config.json', configuration)];
      const paths: [BlobReference, string][] = [];
      for (const layer of layers.slice(first)) paths.push([layer, await download(layer)]);
      for (const [{ digest, size }, path] of paths)
        files.push({ name: digest, size, content: createReadStream(path) });
      await this.engine.loadImage(streamTar(files));
    };

    const held = layersHeld(
      layered.parse(JSON.parse(configuration)).rootfs.diff_ids,
      await this.engine.layersOfOurImages(),
    );
    await loadFrom(held).catch((error: unknown) => {
      // Docker accepts an archive without the layers that it already has. Another engine may need them all.
      if (held === 0 || !hasCode(error, 'EngineRefused')) throw error;
      return loadFrom(0);
    });
  }

  private async keepOnly(blobs: BlobReference[]): Promise<void> {
    for (const name of (await unlessMissing(readdir(this.folder))) ?? [])
      if (!blobs.some(({ digest }) => digest === name)) await rm(join(this.folder, name));
  }
}
