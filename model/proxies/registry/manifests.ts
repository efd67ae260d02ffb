/** What an image's manifest, or an index of manifests for several platforms, leads to. */
import { z } from 'zod';
import { attempt } from '../../errors';
import { isWanted } from '../cache/architectures';
import { isDigest } from './requests';

/** The size that the OCI distribution specification asks every registry and client to allow. */
export const MAX_MANIFEST_SIZE = 4 * 1024 * 1024;

/** The proxy asks for all of these whatever a client accepts, so that a tag has one digest for the whole site. */
export const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
];

const descriptor = z.object({
  digest: z.string().refine(isDigest),
  size: z.int().nonnegative(),
  urls: z.array(z.string()).nullish(),
  platform: z.object({ os: z.string(), architecture: z.string() }).partial().nullish(),
  annotations: z.record(z.string(), z.string()).nullish(),
});

export type Descriptor = z.output<typeof descriptor>;

const manifest = z.object({
  schemaVersion: z.literal(2),
  manifests: z.array(descriptor).nullish(),
  config: descriptor.nullish(),
  layers: z.array(descriptor).nullish(),
});

export type Manifest = z.output<typeof manifest>;

export function manifestIn(text: string): Manifest | undefined {
  return manifest.safeParse(attempt((): unknown => JSON.parse(text))).data;
}

/** Engines fetch a layer that has `urls` from there, and the registry may not have it. */
export function blobsOf({ config, layers }: Manifest): Descriptor[] {
  return [...(config ? [config] : []), ...(layers ?? [])].filter(({ urls }) => !urls?.length);
}

const PACKAGE_ARCHITECTURES: Partial<Record<string, string>> = { '386': 'i386', arm: 'armhf' };

/** The manifests of an index that are for Linux on the `named` architectures, with the attestations about them. */
export function manifestsFor(index: Descriptor[], named: string[] | undefined): Descriptor[] {
  const chosen = index.filter(({ platform }) => {
    const { os = 'linux', architecture = 'all' } = platform ?? {};
    const names = [architecture, PACKAGE_ARCHITECTURES[architecture] ?? architecture];
    return os === 'linux' && names.some((name) => isWanted(name, named));
  });
  const isAboutChosen = ({ annotations }: Descriptor): boolean =>
    chosen.some(({ digest }) => digest === annotations?.['vnd.docker.reference.digest']);
  return index.filter((each) => chosen.includes(each) || isAboutChosen(each));
}
