import { z } from 'zod';
import { sha256Hex } from '../certificates/identity';
import { BeachheadError } from '../errors';

export const imageRole = z.enum(['node', 'proxy']);
export type ImageRole = z.output<typeof imageRole>;

/** Says which of our images this is. Containers inherit it, so it does not mark them as ours. */
export const IMAGE_LABEL = 'io.beachhead.image';

export const imageTag = z.string().regex(/^[a-z\d][\w./:-]*:\w[\w.-]*$/);

/** The digest lets the engine check what a registry sends. */
export const pinnedImage = z
  .string()
  .regex(
    /^[a-z\d][\w./:-]*@sha256:[\da-f]{64}$/,
    'must be pinned by digest, as in REGISTRY/NAME@sha256:DIGEST',
  );

/**
 * Swarm pulls a task's image by its tag even if the host has it, and cannot be told not to. So the worker's image is
 * named after a registry that cannot exist: nothing can listen on port 0. "localhost" would be the host's own proxy.
 */
export const NO_REGISTRY = '127.0.0.1:0';

/** Whether an engine that is asked to pull this can end up with no other image than the one that is meant. */
export function isSafeToPull(reference: string): boolean {
  return /(^|@)sha256:[\da-f]{64}$/.test(reference) || reference.startsWith(`${NO_REGISTRY}/`);
}

/** An operator's own images are pulled by tag. Ours are not, since whoever answers for the tag would run as root. */
export function checkMayPull(reference: string): void {
  if (isSafeToPull(reference) || !/(^|\/)beachhead-(node|proxy)(:[^/]*)?$/.test(reference)) return;
  throw new BeachheadError(
    'Refused',
    `This host lacks ${reference}, and Beachhead's images are never pulled by tag. Load it with "docker load", or name it by digest.`,
  );
}

export const blobReference = z.object({ digest: sha256Hex, size: z.int().nonnegative() });
export type BlobReference = z.output<typeof blobReference>;

export const imageSource = z.object({
  /** What to run. */
  reference: z.union([pinnedImage, imageTag]),
  /** The archive in the store that holds it. Without one, it comes from its registry. */
  archive: blobReference.optional(),
  /** Lists its layers, for a node that has some of them. */
  index: blobReference.optional(),
});

export type ImageSource = z.output<typeof imageSource>;

export const imageRecord = z.object({
  format: z.literal(1),
  role: imageRole,
  reference: imageTag,
  /** The digest of the image's configuration, which is the same however the archive was packed. */
  id: sha256Hex,
  architecture: z.string(),
  archive: blobReference,
  index: blobReference.optional(),
});

export type ImageRecord = z.output<typeof imageRecord>;

/** The image's configuration, which names the layers, and each of those as a gzipped blob of the store. */
export const imageIndex = z.object({
  format: z.literal(1),
  configuration: z.string(),
  layers: z.array(blobReference),
});
export type ImageIndex = z.output<typeof imageIndex>;

/** An engine keeps a layer together with all beneath it, so only a common beginning is of use. */
export function layersHeld(wanted: string[], images: string[][]): number {
  const common = (held: string[]): number =>
    [...wanted, ''].findIndex((layer, index) => layer !== held[index]);
  return Math.max(0, ...images.map(common));
}

/** The limits that a site puts on a transfer. */
export interface LinkTerms {
  bandwidth?: string;
  until?: number;
}
