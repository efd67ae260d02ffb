/** What a node keeps of a proxy, so that it can make the container again without the server. */
import { z } from 'zod';
import { randomId, sha256Hex } from '../certificates/identity';
import { imageSource } from '../fleet/images';
import { PLACED_FILES } from '../proxies/files';
import { portsOfProxy } from '../proxies/ports';
import { LABEL, type Deployment } from '../sites/engine';
import { fqdn } from '../values/names';

/** All that a proxy's container is made from. Its labels hold the same, but of the image only the reference. */
const containerSpec = z.object({
  fleet: z.string(),
  fqdn,
  incarnation: randomId,
  tarball: z.object({ digest: sha256Hex }),
  configuration: z.string(),
  /** The HTTP port is the first. */
  ports: z.tuple([z.int()], z.int()),
  image: imageSource,
});

export type ContainerSpec = z.output<typeof containerSpec>;

/** `content` is in base64. */
const keptFile = z.object({ name: z.string(), mode: z.int(), content: z.string() });
export type KeptFile = z.output<typeof keptFile>;

export const keptProxy = containerSpec.extend({ format: z.literal(1), files: z.array(keptFile) });
export type KeptProxy = z.output<typeof keptProxy>;

export function specOf(deployment: Deployment, fleet: string): ContainerSpec {
  const { fqdn, incarnation, tarball, configuration = '', image } = deployment;
  const others = portsOfProxy(deployment)
    .slice(1)
    .map(({ port }) => port);
  const ports: ContainerSpec['ports'] = [deployment.ports.http, ...others];
  return { fleet, fqdn, incarnation, tarball, configuration, ports, image };
}

/** Reads the labels that a worker of any release gave a proxy's container. */
export function specIn(labels: Partial<Record<string, string>> = {}): ContainerSpec | undefined {
  return containerSpec.safeParse({
    fleet: labels[LABEL.fleet],
    fqdn: labels[LABEL.fqdn],
    incarnation: labels[LABEL.incarnation],
    tarball: { digest: labels[LABEL.tarball] },
    configuration: labels[LABEL.configuration] ?? '',
    ports: labels[LABEL.ports]?.split(',').map(Number),
    image: { reference: labels[LABEL.source] },
  }).data;
}

export function isSameRevision(a: ContainerSpec, b: ContainerSpec): boolean {
  return a.tarball.digest === b.tarball.digest && a.image.reference === b.image.reference;
}

interface Holding {
  fleet: string | undefined;
  fqdn: string;
  incarnations: string[];
}

/** Whether a proxy is one of those that must go. One that has gained an incarnation has been added again since. */
export function isAmong(unwanted: Holding[], { fleet, fqdn, incarnations }: Holding): boolean {
  const judged = unwanted.find((each) => each.fleet === fleet && each.fqdn === fqdn);
  return judged !== undefined && incarnations.every((each) => judged.incarnations.includes(each));
}

export function isPlaced({ name }: Pick<KeptFile, 'name'>): boolean {
  return Object.values(PLACED_FILES).includes(name);
}

/**
 * What a configuration volume should hold: the kept files, with the certificate that is now placed there by hand, or
 * with none if that was taken away. A volume that lacks other files too is damaged, and shows no such intention.
 */
export function filesToKeep(kept: KeptFile[], found: KeptFile[]): KeptFile[] {
  const fixed = kept.filter((file) => !isPlaced(file));
  const isWhole = fixed.every(({ name }) => found.some((each) => each.name === name));
  return isWhole || found.some(isPlaced) ? [...fixed, ...found.filter(isPlaced)] : kept;
}
