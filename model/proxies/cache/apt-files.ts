/** Which files apt asks a repository for, and at which paths. */
import { isWanted } from './architectures';
import type { ListedFile } from './listings';
import { joined, type Form, type NeededFile } from './needed-files';
import { repositoryOf } from './repositories';
import { isInChannel } from './requests';

/** In apt's order. */
const COMPRESSIONS = ['.xz', '.bz2', '.lzma', '.gz', '.lz4', '.zst', ''];
const COMPRESSED = /\.(xz|bz2|lzma|gz|lz4|zst)$/;

/**
 * What `apt update` fetches, with the packages that add to it: appstream, command-not-found and apt-file. If a Release
 * file lists one that a client wants, the whole update fails without it. Differences between lists (pdiffs) are not here,
 * since apt falls back to the whole list.
 */
const APT_INDEXES = [
  /(?:^|\/)binary-(?<architecture>[^/]+)\/Packages$/,
  /(?:^|\/)(?:Packages|Sources|Translation-[\w@]+|icons-[\w@]+\.tar)$/,
  /(?:^|\/)(?:Contents|Commands|Components)-(?<architecture>[\w-]+)(?:\.yml)?$/,
  // A flat repository's translations.
  /^[a-z]{2,3}(?:_[A-Z]{2})?$/,
];

const NOT_FOR_UPDATES = /debian-installer\/|Contents-(udeb|source)/;

export interface Release {
  files: ListedFile[];
  /** Acquire-By-Hash */
  byHash: boolean;
  /** Whether apt reads a separate list of the packages for "all". */
  listsAll: boolean;
}

/** `field` gives one of the Release file's fields, or an empty text. */
export function releaseOf(files: ListedFile[], field: (name: string) => string): Release {
  const architectures = field('Architectures');
  return {
    files,
    byHash: /^(yes|true)$/i.test(field('Acquire-By-Hash')),
    listsAll:
      field('No-Support-for-Architecture-all') !== 'Packages' &&
      (architectures === '' || architectures.split(/\s+/).includes('all')),
  };
}

/** By their names without a compression. */
export function aptIndexes(
  folder: string,
  { files, byHash, listsAll }: Release,
  architectures: string[] | undefined,
): Map<string, NeededFile> {
  const listed = new Map(files.map((file) => [file.location, file]));
  const names = new Set(files.map(({ location }) => location.replace(COMPRESSED, '')));
  const indexes = new Map<string, NeededFile>();
  for (const name of names) {
    const match = APT_INDEXES.map((pattern) => pattern.exec(name)).find(Boolean);
    const architecture = match?.groups?.architecture ?? 'all';
    if (!match || NOT_FOR_UPDATES.test(name) || !isWanted(architecture, architectures)) continue;
    if (!listsAll && name.endsWith('binary-all/Packages')) continue;
    const forms = compressionsOf(name)
      .flatMap((location) => listed.get(location) ?? [])
      .map((file) => {
        const path = joined(folder, file.location);
        const { algorithm = '', hex } = file.checksum ?? {};
        const hashed = joined(
          path,
          `../by-hash/${algorithm.toUpperCase().replace('MD5', 'MD5Sum')}/${hex ?? ''}`,
        );
        return { ...file, paths: byHash ? [hashed, path] : [path] };
      });
    indexes.set(name, { forms, optional: true });
  }
  return indexes;
}

/** What apt tries in a flat repository that has no Release file. */
export function unlistedAptIndexes(folder: string): Map<string, NeededFile> {
  const formsOf = (name: string): Form[] =>
    compressionsOf(name).map((location) => ({ location, size: 0, paths: [joined(folder, location)] }));
  return new Map(
    ['Packages', 'Sources', 'en'].map((name) => [name, { forms: formsOf(name), optional: true }]),
  );
}

/** A client can be set to prefer any compression, and waits through several retries for each that it cannot get. */
export function laterCompressions({ forms }: NeededFile, first: Form): NeededFile[] {
  return forms
    .slice(forms.indexOf(first) + 1)
    .filter(({ location }) => COMPRESSED.test(location))
    .map((form) => ({ forms: [form], optional: true }));
}

export function isPackageList(name: string): boolean {
  return /(^|\/)Packages$/.test(name);
}

/** The indexes that every client of a suite's package list fetches with it, if the Release file lists them. */
export function companionsOf(list: string, { files }: Release): string[] {
  const component = /^(.*)binary-[^/]+\/Packages$/.exec(list)?.[1];
  if (component === undefined) return [];
  const isEmpty = (name: string): boolean =>
    files.some(({ location, size }) => location === name && size === 0);
  return [`${component}binary-all/Packages`, `${component}i18n/Translation-en`].filter(
    (name) => !isEmpty(name),
  );
}

function compressionsOf(name: string): string[] {
  return COMPRESSIONS.map((ending) => name + ending);
}

/**
 * The folders that a list's `Filename` may be relative to, the likeliest first. For a flat repository that is the URL in
 * the client's sources, which the repository does not state: "deb URL/a b/c/" and "deb URL/a/b/c ./" read one list.
 */
export function rootsOf(folder: string, list: string, filename: string): string[] {
  if (isInChannel(folder)) {
    // Uyuni refuses a token for a path outside its channel, so there is no trying one folder after another.
    const channel = joined(repositoryOf(`${folder}/Release`), '.');
    return [leadingBack(channel, filename)[0] ?? channel];
  }
  const suiteRoots = foldersAbove(folder).filter((root) => folder.startsWith(`${root}/dists/`));
  if (list.includes('binary-') && suiteRoots.length > 0) return suiteRoots;
  const own = joined(folder, `${list}/..`);
  return [...new Set([...leadingBack(own, filename), own, ...foldersAbove(own)])];
}

/** The folders above `folder` from which `filename` leads back into it. */
function leadingBack(folder: string, filename: string): string[] {
  return foldersAbove(folder).filter((root) => joined(root, filename).startsWith(`${folder}/`));
}

/** The nearest first. */
function foldersAbove(folder: string): string[] {
  return [...folder.matchAll(/\//g)].map(({ index }) => folder.slice(0, index)).reverse();
}
