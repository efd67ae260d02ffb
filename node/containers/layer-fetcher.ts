import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { EngineImages } from '../../adapters/engine/images';
import { applyDelta } from '../../adapters/formats/delta';
import { layerIn } from '../../adapters/formats/image-archive';
import { hasXz, unpackXz } from '../../adapters/formats/xz';
import { sha256OfFile } from '../../adapters/pki/digest';
import { unlessMissing } from '../../adapters/system/files';
import type { Log } from '../../adapters/system/log';
import { hasCode, messageOf } from '../../model/errors';
import type { BlobReference, Delta, Layer } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';

export type Download = (blob: BlobReference) => Promise<string>;

export interface HeldImage {
  id: string;
  diffIds: string[];
}

interface Parts {
  images: Pick<EngineImages, 'save'>;
  held: HeldImage[];
  download: Download;
  folder: string;
  log: Log;
}

/** A blob from which a layer can be made. */
interface Source {
  blob: BlobReference;
  unpack: (downloaded: string, path: string) => Promise<void>;
}

/** Gets a layer in the smallest form that this host can use: a delta, then xz, then gzip. */
export class LayerFetcher {
  constructor(private readonly parts: Parts) {}

  /** Returns a file that an engine takes as the layer. One that is made here is named `diffId`. */
  async fetch(layer: Layer, diffId: string): Promise<string> {
    const { download, folder, log } = this.parts;
    const path = join(folder, diffId);
    const isMade = async (): Promise<boolean> => (await unlessMissing(sha256OfFile(path))) === diffId;
    if (await isMade()) return path;

    for (const { blob, unpack } of this.sourcesOf(layer)) {
      // A link that drops is no reason to turn to a larger download.
      const problem = await download(blob).then(
        (downloaded) => unpack(downloaded, path).then(() => 'it makes other bytes', messageOf),
        (error: unknown) => {
          if (hasCode(error, 'NotFound', 'Corrupt')) return messageOf(error);
          throw error;
        },
      );
      if (await isMade()) return path;
      log.warn(`Cannot make the layer ${diffId} from ${blob.digest} (${problem}); fetching a larger form`);
    }
    return download(layer);
  }

  private sourcesOf({ deltas = [], xz }: Layer): Source[] {
    const usable = deltas.flatMap((delta): Source[] => {
      const image = this.parts.held.find(({ diffIds }) => diffIds.includes(delta.base.diffId));
      return image
        ? [{ blob: delta, unpack: (downloaded, path) => this.patch(image, delta, downloaded, path) }]
        : [];
    });
    return [...usable.slice(0, 1), ...(xz && hasXz() ? [{ blob: xz, unpack: unpackXz }] : [])];
  }

  /** Saving an image is the only way to a layer's bytes that every engine has. */
  private patch({ id }: HeldImage, { base }: Delta, downloaded: string, path: string): Promise<void> {
    return this.parts.images.save(id, async (saved) => {
      const content = await layerIn(saved, base.diffId, MAX_BYTES.deltaLayer);
      if (!content) throw new Error('the engine saved its base with other bytes');
      await writeFile(path, await applyDelta(content, await readFile(downloaded), MAX_BYTES.deltaLayer));
    });
  }
}
