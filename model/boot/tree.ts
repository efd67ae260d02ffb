/** A snapshot of Cobbler's TFTP tree: what its manifest says, and whether it is fit to publish. */

import { z } from 'zod';
import { sha256Hex } from '../certificates/identity';
import { BeachheadError } from '../errors';
import { MAX_BOOT_FILES, MAX_SERVER_NAMES } from '../limits';
import { countOf } from '../values/text';

/** Relative to the tree, and unable to leave it. */
const treePath = z
  .string()
  .max(1000)
  .refine((path) => path.split('/').every((part) => !/^\.{0,2}$|\0/.test(part)), 'must stay inside the tree');

const piece = z.object({ blob: sha256Hex, offset: z.int().nonnegative(), length: z.int().positive() });
export type Piece = z.output<typeof piece>;

const bootFile = z
  .object({
    path: treePath,
    size: z.int().nonnegative(),
    digest: sha256Hex,
    /** Small files share a blob and a large one spans several, so no request is tiny or huge. */
    pieces: z.array(piece),
    /** Set if a boot loader reads it as configuration, so that it may name the server. */
    configuration: z.literal(true).optional(),
  })
  .refine(
    ({ size, pieces }) => size === pieces.reduce((sum, { length }) => sum + length, 0),
    'has the wrong pieces',
  );
export type BootFile = z.output<typeof bootFile>;

export const manifest = z
  .object({
    format: z.literal(1),
    /** The names and addresses of the machine that the tree was on. */
    serverNames: z.array(z.string().max(253)).max(4 * MAX_SERVER_NAMES),
    files: z.array(bootFile).max(MAX_BOOT_FILES),
    /** Links to folders. An empty target is the tree itself. A link to a file is listed as a file. */
    links: z
      .array(z.object({ path: treePath, target: z.union([treePath, z.literal('')]) }))
      .max(MAX_BOOT_FILES),
    emptyFolders: z.array(treePath).max(MAX_BOOT_FILES),
  })
  .refine((tree) => {
    const paths = pathsOf(tree);
    const taken = new Set(paths);
    return (
      taken.size === paths.length && !paths.some((path) => foldersAbove(path).some((each) => taken.has(each)))
    );
  }, 'lists a path twice, or below one that is no folder');
export type Manifest = z.output<typeof manifest>;

/** All that is known of a tree before its files are read. */
export interface Outline {
  files: { path: string }[];
  links: { path: string; target: string }[];
  emptyFolders: string[];
}

export function blobsOf({ files }: Manifest): Set<string> {
  return new Set(files.flatMap(({ pieces }) => pieces.map(({ blob }) => blob)));
}

export function sizeOf(files: { size: number }[]): number {
  return files.reduce((sum, { size }) => sum + size, 0);
}

const CONFIGURATION_PATH =
  /(^|\/)(pxelinux\.cfg|grub2?|ipxe)\/|\.(cfg|conf|ipxe|menu)$|(^|\/)grub\.cfg-[^/]*$/i;

/** Whether a text file is for pxelinux, GRUB or iPXE, under its own name or through a link to its folder. */
export function isConfiguration(path: string, start: string, links: Outline['links']): boolean {
  const aliases = links
    .filter(({ target }) => path.startsWith(`${target}/`))
    .map((link) => link.path + path.slice(link.target.length));
  return /^#![ig]pxe/.test(start) || [path, ...aliases].some((each) => CONFIGURATION_PATH.test(each));
}

/** Cobbler deletes it as a sync begins, and writes it after all the images and machines. */
const LAST_WRITTEN = 'pxelinux.cfg/default';

/** In a tree with fewer files than this, losing half of them does not suggest an unfinished sync. */
const FEW_FILES = 20;

export interface Assurances {
  /** Cobbler's trigger uploaded the tree, so a sync has just succeeded. */
  trigger?: boolean;
  force?: boolean;
}

export function checkWhole(
  tree: Outline,
  published: Outline | undefined,
  { trigger, force }: Assurances,
): void {
  const hasMenu = ({ files }: Outline): boolean => files.some(({ path }) => path === LAST_WRITTEN);
  const now = tree.files.length;
  const before = published?.files.length ?? 0;
  const symptoms = [
    now === 0 && 'it has no files',
    tree.emptyFolders.includes('pxelinux.cfg') && 'its pxelinux.cfg is empty',
    published &&
      hasMenu(published) &&
      !hasMenu(tree) &&
      `it lacks ${LAST_WRITTEN}, which Cobbler writes last`,
    !trigger &&
      before >= FEW_FILES &&
      now < before / 2 &&
      `it has ${countOf(now, 'file')}, and had ${before}`,
  ];
  const symptom = symptoms.find((each) => typeof each === 'string');
  if (symptom === undefined || force) return;
  throw new BeachheadError(
    'HalfBuilt',
    `The tree looks half-built: ${symptom}. Proxies keep the one that they have. ` +
      'Let "cobbler sync" finish, or add --force if it is meant to be so.',
  );
}

/**
 * The paths in `earlier` that `tree` has dropped: it neither has them, nor has a file or link in place of one of their
 * parent folders.
 */
export function droppedBy(tree: Outline, earlier: string[]): string[] {
  const leaves = new Set([...tree.files, ...tree.links].map(({ path }) => path));
  const taken = new Set(pathsOf(tree).flatMap((path) => [path, ...foldersAbove(path)]));
  return earlier.filter(
    (path) => !taken.has(path) && !foldersAbove(path).some((folder) => leaves.has(folder)),
  );
}

function pathsOf({ files, links, emptyFolders }: Outline): string[] {
  return [...[...files, ...links].map(({ path }) => path), ...emptyFolders];
}

function foldersAbove(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}
