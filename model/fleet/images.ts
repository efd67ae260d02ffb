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

export const ARCHITECTURES = ['amd64', 'arm64'] as const;
export type Architecture = (typeof ARCHITECTURES)[number];

/** An image as it was built for one architecture. */
const variant = z.object({
  architecture: z.string(),
  /** What "docker load" takes. */
  archive: blobReference,
  /** The same with xz layers, for a joining host that can unpack them. */
  xzArchive: blobReference.optional(),
  /** Lists the image's layers, so that a node can fetch only those that it lacks. */
  index: blobReference.optional(),
});

/**
 * One reference names an image on every platform, as in a registry. The first platform's fields are at the top, where
 * workers of release 1 read them. Without an archive, the image is pulled from its registry.
 */
export const imageSource = variant.partial().extend({
  reference: z.union([pinnedImage, imageTag]),
  others: z.array(variant).optional(),
});

export type ImageSource = z.output<typeof imageSource>;

/** `id` is the digest of the image's configuration, which is the same however the archive was packed. */
const storedVariant = variant.extend({ id: sha256Hex });
export type StoredVariant = z.output<typeof storedVariant>;

export const imageRecord = storedVariant.extend({
  format: z.literal(1),
  role: imageRole,
  reference: imageTag,
  others: z.array(storedVariant).optional(),
  /** The architecture of the first image that was ever pushed, which is that of any worker of release 1. */
  firstArchitecture: z.string().optional(),
});

export type ImageRecord = z.output<typeof imageRecord>;

export function variantsOf(record: ImageRecord): StoredVariant[] {
  return [storedVariant.parse(record), ...(record.others ?? [])];
}

/** Adds a platform to the record if the reference is the same. A new reference replaces the image on all platforms. */
export function withVariant(
  before: ImageRecord | undefined,
  { role, reference }: Pick<ImageRecord, 'role' | 'reference'>,
  pushed: StoredVariant,
): ImageRecord {
  const firstArchitecture = before?.firstArchitecture ?? before?.architecture ?? pushed.architecture;
  const kept = before?.reference === reference ? variantsOf(before) : [];
  const all = [...kept.filter(({ architecture }) => architecture !== pushed.architecture), pushed];
  const first = all.find(({ architecture }) => architecture === firstArchitecture) ?? pushed;
  const others = all.filter(({ architecture }) => architecture !== first.architecture);
  return { format: 1, role, reference, ...first, others, firstArchitecture };
}

export function platformsOf({ architecture, others = [] }: ImageSource): string[] {
  return [architecture ?? [], others.map((each) => each.architecture)].flat().map((each) => `linux/${each}`);
}

export type ImageBlobs = Pick<ImageSource, 'archive' | 'xzArchive' | 'index'>;

/** What a host of this architecture downloads. Throws if the image was not built for it. */
export function blobsFor(image: ImageSource, architecture: string): ImageBlobs {
  const found = [image, ...(image.others ?? [])].find(
    (each) => (each.architecture ?? architecture) === architecture,
  );
  if (found) return { archive: found.archive, xzArchive: found.xzArchive, index: found.index };
  const remedy = ARCHITECTURES.some((each) => each === architecture)
    ? `Run "beachhead image push --platform linux/${architecture}", and try again.`
    : `Beachhead runs on ${ARCHITECTURES.join(' and ')} only.`;
  throw new BeachheadError(
    'NotFound',
    `This host is linux/${architecture}, and the server has ${image.reference} for ${platformsOf(image).join(' and ')} only. ${remedy}`,
  );
}

/** An earlier layer: its gzipped blob, and the digest of its unpacked content, by which engines know it. */
const deltaBase = blobReference.extend({ diffId: sha256Hex });
type DeltaBase = z.output<typeof deltaBase>;

const delta = blobReference.extend({ base: deltaBase });
export type Delta = z.output<typeof delta>;

/** A gzipped blob, which any worker can use, and smaller forms of it. The newest base's delta is first. */
const layer = blobReference.extend({ xz: blobReference.optional(), deltas: z.array(delta).optional() });
export type Layer = z.output<typeof layer>;

/** An image in parts: its configuration, which names the layers, and the blobs of each layer in the store. */
export const imageIndex = z.object({
  format: z.literal(1),
  configuration: z.string(),
  layers: z.array(layer),
});
export type ImageIndex = z.output<typeof imageIndex>;

/** A layer's blobs, with the bases from which the next push computes its deltas. */
export function blobsOfLayer({ digest, size, xz, deltas = [] }: Layer): BlobReference[] {
  return [{ digest, size }, ...(xz ? [xz] : []), ...deltas.flatMap((each) => [each, each.base])];
}

/** A site that has missed more versions of a layer than this fetches it whole. */
const MAX_BASES = 5;

/** The layers that sites may have in place of a new one: the one that it replaces, and those before that. */
export function basesFor(diffId: string, replaced: Layer, replacedId: string): DeltaBase[] {
  const { digest, size, deltas = [] } = replaced;
  return [{ digest, size, diffId: replacedId }, ...deltas.map(({ base }) => base)]
    .filter((base) => base.diffId !== diffId)
    .slice(0, MAX_BASES);
}

/** How many layers two images share. An engine stores a layer with all beneath it, so only a common prefix counts. */
export function layersInCommon(wanted: string[], held: string[]): number {
  return [...wanted, ''].findIndex((each, index) => each !== held[index]);
}

/** The limits that a site puts on a transfer. */
export interface LinkTerms {
  bandwidth?: string;
  until?: number;
}
