/** Finds what a client would fetch from a repository to be fully patched. */
import {
  releaseField,
  releaseFiles,
  repomdFiles,
  repomdTags,
  unpacked,
} from '../../adapters/formats/package-lists';
import { CandidateReader, moduleStreams } from '../../adapters/formats/package-relations';
import { readCapped } from '../../adapters/system/streams';
import { BeachheadError, messageOf } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { isInstallable } from '../../model/proxies/cache/architectures';
import type { Candidate, ListedFile } from '../../model/proxies/cache/listings';
import {
  aptIndexes,
  companionsOf,
  isPackageList,
  laterCompressions,
  releaseOf,
  rootsOf,
  unlistedAptIndexes,
  type Release,
} from '../../model/proxies/cache/apt-files';
import { joined, type Form, type NeededFile } from '../../model/proxies/cache/needed-files';
import {
  describeBypass,
  isChangeLog,
  placeRpmFile,
  rpmSideFiles,
  type Site,
} from '../../model/proxies/cache/rpm-files';
import { choosePackages, type Format } from '../../model/proxies/cache/package-choice';
import { isBootFile } from '../../model/proxies/cache/requests';
import { Unreachable } from './parent';
import { fileOf } from './store';
import { asRefusal, describeFailure, NotKept, Refusal, type Finding, type WarmFiles } from './warm-files';

/** How many packages are looked for to find a flat repository's root. The parent may lack one. */
const SAMPLES = 3;

export interface Catalogue {
  /** All but the files that were read to make the catalogue. */
  files: NeededFile[];
  /** Why clients would fail, whatever is fetched. */
  problems: string[];
  /** Why some clients may. */
  warnings: string[];
}

interface PackageList {
  format: Format;
  candidates: Candidate[];
  need: (file: ListedFile) => NeededFile;
}

export class CatalogueReader {
  private readonly metadata: NeededFile[] = [];
  private readonly lists: PackageList[] = [];
  private readonly problems = new Set<string>();
  private readonly warnings = new Set<string>();
  private readonly candidates = new CandidateReader();
  /** Of the repository that is being read. */
  private readonly refusals = new Map<string, Refusal>();

  constructor(
    private readonly files: WarmFiles,
    private readonly site: Site,
    private readonly architectures: string[] | undefined,
  ) {}

  /** Each is an rpm or a flat apt repository, a suite such as /debian/dists/stable, or a boot file. */
  async read(repositories: string[]): Promise<Catalogue> {
    for (const repository of repositories) await this.add(repository);
    const packages = (['rpm', 'deb'] as const).flatMap((format) => {
      const lists = this.lists.filter((list) => list.format === format);
      const chosen = choosePackages(
        lists.map(({ candidates }) => candidates),
        format,
        this.architectures,
      );
      return lists.flatMap(({ candidates, need }) => candidates.filter((each) => chosen.has(each)).map(need));
    });
    // Suites share a pool, and the lists of several architectures share their packages for "all".
    const once = new Map(
      [...this.metadata, ...packages].map((file) => [file.forms[0]?.paths.join('\n'), file]),
    );
    return { files: [...once.values()], problems: [...this.problems], warnings: [...this.warnings] };
  }

  private async add(repository: string): Promise<void> {
    this.refusals.clear();
    if (isBootFile(repository) && (await this.addBootFile(repository))) return;
    let found: boolean;
    try {
      found =
        !repository.includes('?') && ((await this.addRpm(repository)) || (await this.addDebian(repository)));
    } catch (error) {
      if (error instanceof BeachheadError || error instanceof Unreachable) throw error;
      throw new Refusal(`Cannot read the metadata of ${repository}: ${messageOf(error)}`);
    }
    const [refusal] = this.refusals.values();
    if (!found)
      throw (
        refusal ??
        new Refusal(
          isBootFile(repository)
            ? `The parent has no file at ${repository}.`
            : `The parent has no repository at ${repository || '/'}. Name the folder that holds repodata, Release or Packages.`,
        )
      );
    for (const [path, { status }] of this.refusals) if (status) this.files.rememberAbsent(path);
  }

  /** A repository may lie among the boot files too, and its folder is answered with a redirect or a refusal. */
  private async addBootFile(address: string): Promise<boolean> {
    const form = await this.files.describe(address).catch(asRefusal);
    if (form instanceof Refusal && form.status !== 301) this.refusals.set(address, form);
    if (form === undefined || form instanceof Refusal) return false;
    this.metadata.push({ forms: [form] });
    return true;
  }

  private async addRpm(repository: string): Promise<boolean> {
    const index = `${repository}/repodata/repomd.xml`;
    const repomd = await this.lookFor(index);
    if (repomd === undefined) return false;
    // Clients ask for these too. Cache the answers, even a 404, so that clients get the same ones during an outage.
    for (const name of rpmSideFiles(await repomdTags(unpacked(repomd, index))))
      await this.lookFor(`${repository}/${name}`);

    const need = (file: ListedFile): NeededFile => {
      const { paths, bypass } = placeRpmFile(repository, file, this.site);
      if (bypass)
        this[bypass.to === 'elsewhere' ? 'problems' : 'warnings'].add(describeBypass(repository, bypass));
      // The problem says more than "the parent lacks it" would.
      return { forms: [formOf(file, paths)], optional: bypass?.to === 'elsewhere' };
    };
    const listed = await repomdFiles(unpacked(repomd, index));
    const read = async (type: string): Promise<AsyncIterable<Buffer> | undefined> => {
      const file = listed.get(type);
      listed.delete(type);
      if (!file) return undefined;
      const needed = need(file);
      const finding = await this.files.fetch(needed);
      const content = this.contentOf(needed, finding);
      if (!content) throw new Refusal(describeFailure(needed, finding));
      return content;
    };
    const modules = await read('modules');
    const streams = modules && (await moduleStreams(modules));
    const primary = await read('primary');
    if (!primary) throw new Error('repomd.xml names no list of packages');
    this.lists.push({
      format: 'rpm',
      candidates: await this.installable(this.candidates.rpm(primary, streams)),
      need,
    });

    // zypper fetches even the types that it does not know. dnf prefers the forms `_zck`, and yum the forms `_db`.
    for (const [type, file] of listed) this.metadata.push({ ...need(file), optional: isChangeLog(type) });
    return true;
  }

  private async addDebian(folder: string): Promise<boolean> {
    const release = await this.readRelease(folder);
    const listed = aptIndexes(folder, release, this.architectures);
    const indexes = release.files.length > 0 ? listed : unlistedAptIndexes(folder);

    const found = new Set<string>();
    let refusal: Refusal | undefined;
    for (const [name, needed] of indexes) {
      if (!isPackageList(name)) continue;
      const finding = await this.files.fetch(needed);
      const content = this.contentOf(needed, finding);
      if (finding.state === 'absent') refusal ??= finding.refusal;
      // A Release file often lists components and architectures that the mirror does not have.
      if (!content) continue;
      if ('form' in finding) this.metadata.push(...laterCompressions(needed, finding.form));
      const candidates = await this.installable(this.candidates.debian(content));
      const root = await this.findRoot(folder, name, candidates);
      const need = (file: ListedFile): NeededFile => ({
        forms: [formOf(file, [joined(root, file.location)])],
      });
      this.lists.push({ format: 'deb', candidates, need });
      found.add(name);
    }
    if (found.size === 0 && release.files.length > 0)
      throw (
        refusal ??
        new Refusal(
          `The parent has no package list in ${folder}${this.architectures ? ` for ${this.architectures.join(' or ')}` : ''}.`,
        )
      );

    if (found.size === 0) return false;

    const required = new Set([...found].flatMap((name) => companionsOf(name, release)));
    for (const [name, needed] of indexes)
      if (!found.has(name) && (required.has(name) || !isPackageList(name)))
        await this.addAptIndex({ ...needed, optional: !required.has(name) });
    return true;
  }

  private async addAptIndex(needed: NeededFile): Promise<void> {
    const finding = await this.files.inspect(needed).catch(asRefusal);
    if ('form' in finding) {
      const forms = needed.forms.slice(needed.forms.indexOf(finding.form));
      this.metadata.push({ ...needed, forms }, ...laterCompressions(needed, finding.form));
    } else if (!needed.optional || finding instanceof Refusal) this.metadata.push(needed);
  }

  /** Lists no files if there is no Release file. */
  private async readRelease(folder: string): Promise<Release> {
    const plain = await this.lookFor(`${folder}/Release`);
    await this.lookFor(`${folder}/Release.gpg`);
    // It comes last, because during an outage files are checked against the index that was confirmed last.
    const file = (await this.lookFor(`${folder}/InRelease`)) ?? plain;
    const text = file
      ? String(await readCapped(unpacked(file, ''), MAX_BYTES.repositoryIndex, 'The Release file'))
      : '';
    const validUntil = releaseField(text, 'Valid-Until');
    if (Date.parse(validUntil) < Date.now())
      this.problems.add(
        `The Release file of ${folder} expired on ${validUntil}, so apt refuses it. Update the mirror.`,
      );
    return releaseOf(releaseFiles(text), (name) => releaseField(text, name));
  }

  private async findRoot(folder: string, list: string, candidates: Candidate[]): Promise<string> {
    const roots = rootsOf(folder, list, candidates[0]?.location ?? '');
    for (const { location, size } of roots.length > 1 ? candidates.slice(-SAMPLES) : [])
      for (const root of roots) if (await this.files.exists(joined(root, location), size)) return root;
    return roots[0] ?? folder;
  }

  /** Fetches an optional file. S3 answers 403 for a missing file, so a refusal is reported only if nothing is found. */
  private async lookFor(path: string): Promise<string | undefined> {
    const found = await this.files.obtain(path).catch(asRefusal);
    if (!(found instanceof Refusal)) return found && fileOf(found);
    if (found instanceof NotKept) this.problems.add(found.message);
    this.refusals.set(path, found);
    return undefined;
  }

  /** A list that its index does not vouch for is still read, as its packages are the best guess of what is needed. */
  private contentOf(needed: NeededFile, finding: Finding): AsyncIterable<Buffer> | undefined {
    if (finding.state === 'wrong') this.problems.add(describeFailure(needed, finding));
    return 'entry' in finding ? unpacked(fileOf(finding.entry), finding.form.location) : undefined;
  }

  private async installable(candidates: AsyncIterable<Candidate>): Promise<Candidate[]> {
    const kept: Candidate[] = [];
    for await (const each of candidates)
      if (isInstallable(each.architecture, this.architectures)) kept.push(each);
    return kept;
  }
}

/** Leaves out a package's relations, which would stay in memory for the whole warming. */
function formOf({ location, size, checksum }: ListedFile, paths: string[]): Form {
  return { location, size, checksum, paths };
}
