/** Finds what a client would fetch from a repository to be fully patched. */
import { posix } from 'node:path';
import {
  debianPackages,
  releaseFiles,
  repomdFiles,
  rpmPackages,
  unpacked,
  type ListedFile,
  type ListedPackage,
} from '../../adapters/formats/package-lists';
import { readCapped } from '../../adapters/system/streams';
import { BeachheadError, messageOf } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { debianOrder, rpmOrder, type VersionOrder } from '../../model/proxies/cache/package-versions';
import { repositoryOf } from '../../model/proxies/cache/repositories';
import { Unreachable } from './parent';

/** Brings a file into the cache and says where it lies, or gives nothing if the parent does not have it. */
export type Obtain = (path: string) => Promise<string | undefined>;

/** Decoded paths, each with the size that the repository states, or 0 if it states none. */
export type Catalogue = Map<string, number>;

/** What dnf and zypper read. The rest are the same data in other forms, and change logs. */
const RPM_METADATA =
  /^(primary|filelists|updateinfo|modules|group(_gz|_xz)?|susedata|suseinfo|products|patterns)$/;

/** In the order in which apt prefers them. */
const COMPRESSIONS = ['.xz', '.bz2', '.gz', '.zst', ''];

const FOR_ANY_ARCHITECTURE = ['noarch', 'all'];

export class CatalogueReader {
  readonly catalogue: Catalogue = new Map();
  private refusal: BeachheadError | undefined;

  constructor(
    private readonly obtain: Obtain,
    private readonly architectures: string[] | undefined,
  ) {}

  /** `repository` is an rpm or a flat apt repository, or a suite such as /debian/dists/stable. */
  async add(repository: string): Promise<void> {
    this.refusal = undefined;
    try {
      if ((await this.addRpm(repository)) || (await this.addDebian(repository))) return;
    } catch (error) {
      if (error instanceof BeachheadError || error instanceof Unreachable) throw error;
      throw new BeachheadError(
        'ParentRefused',
        `Cannot read the metadata of ${repository}: ${messageOf(error)}`,
      );
    }
    throw this.refusalOr(
      `The parent has no repository at ${repository || '/'}. Name the folder that holds repodata, Release or Packages.`,
    );
  }

  private async addRpm(repository: string): Promise<boolean> {
    const index = `${repository}/repodata/repomd.xml`;
    const repomd = await this.lookFor(index);
    if (repomd === undefined) return false;
    // Clients ask for these too. Cache the answers, even a 404, so that clients get the same ones during an outage.
    for (const path of [`${index}.asc`, `${index}.key`, `${repository}/media.1/media`])
      await this.lookFor(path);

    const files = await repomdFiles(unpacked(repomd, index));
    for (const [type, file] of files) if (RPM_METADATA.test(type)) this.list(repository, file);
    const primary = await this.require(
      repository,
      files.get('primary')?.location ?? 'repodata/primary.xml.gz',
    );
    await this.listNewest(repository, rpmPackages(primary), rpmOrder);
    return true;
  }

  private async addDebian(folder: string): Promise<boolean> {
    const signed = await this.lookFor(`${folder}/InRelease`);
    const release = signed ?? (await this.lookFor(`${folder}/Release`));
    if (signed === undefined) await this.lookFor(`${folder}/Release.gpg`);
    const text =
      release && (await readCapped(unpacked(release, ''), MAX_BYTES.repositoryIndex, 'The Release file'));
    const listed = releaseFiles(String(text ?? '')).map(({ location }) => location);

    const lists = new Set(listed.flatMap((name) => /^(.*\/)?Packages(?=\.\w+$|$)/.exec(name)?.[0] ?? []));
    const repository = repositoryOf(`${folder}/Release`);
    let found = false;
    for (const list of lists.size > 0 ? lists : ['Packages']) {
      const architecture = /binary-([^/]+)\//.exec(list)?.[1];
      if (list.includes('debian-installer/') || (architecture && !this.wants(architecture))) continue;
      // A Release file lists compressions, and often architectures, that the mirror does not have.
      for (const name of COMPRESSIONS.map((ending) => list + ending)) {
        const file =
          lists.size === 0 || listed.includes(name) ? await this.lookFor(`${folder}/${name}`) : undefined;
        if (file === undefined) continue;
        await this.listNewest(repository, debianPackages(unpacked(file, name)), debianOrder);
        found = true;
        break;
      }
    }
    return found;
  }

  /** Fetches an optional file. S3 answers 403 for a missing file, so a refusal is reported only if nothing is found. */
  private lookFor(path: string): Promise<string | undefined> {
    return this.obtain(path).catch((error: unknown) => {
      if (!(error instanceof BeachheadError)) throw error;
      this.refusal ??= error;
      return undefined;
    });
  }

  private refusalOr(message: string): BeachheadError {
    return this.refusal ?? new BeachheadError('ParentRefused', message);
  }

  private async require(repository: string, location: string): Promise<AsyncIterable<Buffer>> {
    const file = await this.obtain(posix.join('/', repository, location));
    if (file === undefined) throw new Error(`the parent lacks ${location}`);
    return unpacked(file, location);
  }

  private async listNewest(
    repository: string,
    packages: AsyncIterable<ListedPackage>,
    order: VersionOrder,
  ): Promise<void> {
    const newest = new Map<string, ListedPackage>();
    for await (const found of packages) {
      const key = `${found.name} ${found.architecture}`;
      const rival = newest.get(key);
      if (!this.wants(found.architecture) || (rival && order(found.version, rival.version) <= 0)) continue;
      // A copy, since a piece of a string keeps the whole chunk that it was cut from in memory.
      newest.set(structuredClone(key), structuredClone(found));
    }
    for (const file of newest.values()) this.list(repository, file);
  }

  private list(repository: string, { location, size }: ListedFile): void {
    // With "deb URL folder/", as Uyuni has it, a package is named from the folder above.
    const fromAbove = location.endsWith('deb') && location.startsWith(`${posix.basename(repository)}/`);
    this.catalogue.set(posix.join('/', repository, fromAbove ? '..' : '.', location), size);
  }

  private wants(architecture: string): boolean {
    if (this.architectures) return [...this.architectures, ...FOR_ANY_ARCHITECTURE].includes(architecture);
    return !['src', 'nosrc'].includes(architecture);
  }
}
