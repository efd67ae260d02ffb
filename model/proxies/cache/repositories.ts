/**
 * The layout of rpm and apt repositories. An "index" is the top file (repomd.xml, InRelease or Release), which lists
 * the checksums of the other metadata.
 */

import type { Checksum } from './listings';
import { isInChannel } from './requests';

const INDEX = /\/(repodata\/repomd\.xml|InRelease|Release)$/;

export function isIndex(path: string): boolean {
  return INDEX.test(path) && !/\/(binary-[^/]+|source)\/Release$/.test(path);
}

/** The folder under which an index's packages lie, with its final slash. */
export function repositoryOf(index: string): string {
  // Uyuni has an older spelling of each channel, under "dists".
  const path = index.replace(/^(\/rhn\/manager\/download\/)dists\//, '$1');
  return path.replace(/(dists\/.+\/|repodata\/)?[^/]+$/, '');
}

/** Every path at which an index that lists this file could be. */
export function indexesAbove(path: string): string[] {
  return foldersOf(path)
    .flatMap((folder) => ['repomd.xml', 'InRelease', 'Release'].map((name) => folder + name))
    .filter((index) => index !== path && isIndex(index));
}

/** Whether a file may list packages. Under by-hash, only its index can tell. */
export function mayBePackageList(path: string): boolean {
  return /(\/Packages|\/repodata\/[^/]*primary\.xml)(\.(gz|xz|lzma|zst|bz2))?$|\/binary-[^/]+\/by-hash\//.test(
    path,
  );
}

/** The locations under which a list could name the package at this path. */
export function locationsIn(list: string, path: string): string[] {
  const under = (root: string): string[] => (path.startsWith(root) ? [path.slice(root.length)] : []);
  const root = repositoryOf(list);
  if (list.includes('primary.xml') !== path.endsWith('rpm')) return [];
  if (isInChannel(list) ? !path.startsWith(root) : list.includes('/dists/') || list.includes('primary.xml'))
    return under(root);
  // A flat repository's names start from whichever folder above it the client's URL ends in. A bare name at such a
  // folder would be another repository's file.
  const above = foldersOf(root).flatMap(under);
  return [...under(root), ...above.filter((location) => location.includes('/'))];
}

/** apt's by-hash files are named by their checksums. */
export function checksumInName(path: string): Checksum | undefined {
  const [, name, hex] = /\/by-hash\/(SHA512|SHA256|SHA1|MD5Sum)\/([\da-f]{32,})$/.exec(path) ?? [];
  return name && hex ? { algorithm: name.replace('Sum', '').toLowerCase(), hex } : undefined;
}

/** The index that a detached signature signs, if the path is one. */
export function indexSignedBy(path: string): string | undefined {
  const index = path.replace(/\.(asc|gpg)$/, '');
  return index !== path && isIndex(index) ? index : undefined;
}

function foldersOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1));
}
