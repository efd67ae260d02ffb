import { z } from 'zod';
import { sha256Hex } from '../certificates/identity';
import { BeachheadError } from '../errors';

export const imageRole = z.enum(['node', 'proxy']);
export type ImageRole = z.output<typeof imageRole>;

/**
 * Marks our images, with their role as its value. Containers inherit image labels, so this label does not show that
 * Beachhead created a container.
 */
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

/**
 * Whether pulling this reference can only give the intended image: it has a digest, or a registry that cannot exist.
 */
export function isSafeToPull(reference: string): boolean {
  return /(^|@)sha256:[\da-f]{64}$/.test(reference) || reference.startsWith(`${NO_REGISTRY}/`);
}

/**
 * Refuses to pull Beachhead's own images by tag, because whoever controls that tag in a registry could run code as root
 * on the node. An operator's own images may be pulled by tag.
 */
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
  /** The image's archive in the store. Without an archive, the image is pulled from its registry. */
  archive: blobReference.optional(),
  /** Lists the image's layers, so that a node can fetch only those that it lacks. */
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

/** An image in parts: its configuration, which names the layers, and each layer as a gzipped blob in the store. */
export const imageIndex = z.object({
  format: z.literal(1),
  configuration: z.string(),
  layers: z.array(blobReference),
});
export type ImageIndex = z.output<typeof imageIndex>;

/**
 * How many of the `wanted` layers a node already has in one of its `images`. An engine stores a layer together with all
 * the layers beneath it, so only a common prefix can be reused.
 */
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
