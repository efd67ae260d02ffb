/**
 * The layout of rpm and apt repositories. An "index" is the top file (repomd.xml, InRelease or Release), which lists
 * the checksums of the other metadata.
 */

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
  const folders = [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1));
  return folders
    .flatMap((folder) => ['repomd.xml', 'InRelease', 'Release'].map((name) => folder + name))
    .filter((index) => index !== path && isIndex(index));
}

export function indexLists(index: string, text: string, path: string): boolean {
  const name = path.slice(index.lastIndexOf('/') + 1);
  return text.includes(` ${name}\n`) || text.includes(`repodata/${name}"`);
}

/** The index that a detached signature signs, if the path is one. */
export function indexSignedBy(path: string): string | undefined {
  const index = path.replace(/\.(asc|gpg)$/, '');
  return index !== path && isIndex(index) ? index : undefined;
}
