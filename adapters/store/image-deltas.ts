/** The deltas that let a site make a new layer from one that it has. They are computed when an image is pushed. */
import { readFile } from 'node:fs/promises';
import {
  basesFor,
  type BlobReference,
  type Delta,
  type ImageIndex,
  type Layer,
} from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import { createDelta } from '../formats/delta';
import { plainOf } from '../formats/gzip';
import { diffIdsOf } from '../formats/image-archive';
import { sha256 } from '../pki/digest';

export interface Blobs {
  read: (blob: BlobReference) => Promise<Buffer | undefined>;
  write: (content: Buffer) => Promise<BlobReference>;
}

interface NewLayer {
  layer: Layer;
  diffId: string;
  /** Its gzipped content. */
  file: string;
  /** 0 for the image's top layer. */
  depth: number;
}

/** Layers are paired from the top, since our code is in the top one however many lie under it. */
export async function deltasFor(
  { layer, diffId, file, depth }: NewLayer,
  before: ImageIndex,
  blobs: Blobs,
): Promise<Delta[]> {
  const replaced = before.layers.at(-1 - depth);
  const replacedId = diffIdsOf(before.configuration).at(-1 - depth);
  if (!replaced || replacedId === undefined || layer.size > MAX_BYTES.deltaLayer) return [];
  const bases = basesFor(diffId, replaced, replacedId);
  const target = bases.length > 0 && (await plainOf(await readFile(file), MAX_BYTES.deltaLayer));
  if (!target) return [];

  const deltas: Delta[] = [];
  for (const base of bases) {
    const packed = base.size <= MAX_BYTES.deltaLayer && (await blobs.read(base));
    const content = packed && (await plainOf(packed, MAX_BYTES.deltaLayer));
    const delta = content && sha256(content) === base.diffId && (await createDelta(content, target));
    if (delta && delta.length < (layer.xz ?? layer).size)
      deltas.push({ ...(await blobs.write(delta)), base });
  }
  return deltas;
}
