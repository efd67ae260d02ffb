import { isUtf8 } from 'node:buffer';
import { constants, lstatSync, readdirSync, realpathSync, statSync, type Stats } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { Outline } from '../../model/boot/tree';
import { attempt, BeachheadError, invalid } from '../../model/errors';
import { MAX_BOOT_FILES } from '../../model/limits';
import { quoted } from '../../model/values/text';

export interface FoundFile {
  path: string;
  /** The file's real path, with all symlinks resolved. */
  source: string;
  size: number;
  /** Device and inode number, which all hard links to a file share. */
  inode: string;
  changedAt: number;
}

/** What is in a tree at one moment. It reads no file. */
export class Scan implements Outline {
  readonly files: FoundFile[] = [];
  readonly links: Outline['links'] = [];
  readonly emptyFolders: string[] = [];
  readonly warnings: string[] = [];
  /** When any file or folder in the tree last changed. */
  changedAt = 0;

  private readonly root: string;
  private readonly allowed: string[];

  constructor(tree: string, allowed: string[]) {
    this.root = realFolder('tree', tree);
    this.allowed = allowed.map((folder) => realFolder('allow', folder));
    this.walk(this.root, '', []);
  }

  sameAs(other: Scan): boolean {
    const contents = ({ files, links, emptyFolders }: Scan): string =>
      JSON.stringify([files, links, emptyFolders]);
    return contents(this) === contents(other);
  }

  private walk(folder: string, path: string, above: string[]): void {
    const before = this.entries;
    this.changedAt = Math.max(this.changedAt, statSync(folder).ctimeMs);

    for (const bytes of readdirSync(folder, 'buffer').sort((a, b) => a.compare(b))) {
      const name = bytes.toString();
      if (isUtf8(bytes)) this.visit(join(folder, name), join(path, name), [...above, folder]);
      else this.leaveOut(join(path, name), 'its name is not UTF-8');
    }
    if (this.entries === before && path !== '') this.emptyFolders.push(path);
  }

  private visit(place: string, path: string, above: string[]): void {
    if (this.entries >= MAX_BOOT_FILES)
      throw new BeachheadError(
        'TooLarge',
        `${this.root} has more than the limit of ${MAX_BOOT_FILES} files.`,
      );

    const own = lstatSync(place);
    if (!own.isSymbolicLink()) {
      if (isReadableByAll(own)) this.add(place, path, own, above);
      else this.leaveOut(path, 'it is not readable by all');
      return;
    }

    const target = attempt(() => realpathSync.native(place));
    const bases = [this.root, ...this.allowed].filter((folder) => target && isWithin(folder, target));
    if (target === undefined) this.leaveOut(path, 'it is a link to nothing');
    else if (bases.length === 0)
      this.leaveOut(
        path,
        `it leads out of the tree, to ${target}. To follow it, name that folder with --allow`,
      );
    else if (!bases.some((base) => isOpenBelow(base, target)))
      this.leaveOut(path, `it leads to ${target}, and that or a folder above it is not readable by all`);
    else if (isWithin(this.root, target) && statSync(target).isDirectory())
      this.links.push({ path, target: relative(this.root, target) });
    else this.add(target, path, statSync(target), above);
  }

  private add(source: string, path: string, stats: Stats, above: string[]): void {
    if (stats.isFile()) {
      this.files.push({
        path,
        source,
        size: stats.size,
        inode: `${stats.dev}:${stats.ino}`,
        changedAt: stats.ctimeMs,
      });
      this.changedAt = Math.max(this.changedAt, stats.ctimeMs);
    } else if (!stats.isDirectory()) this.leaveOut(path, 'it is neither a file nor a folder');
    else if (above.includes(source)) this.leaveOut(path, 'it is a link to a folder that holds it');
    else this.walk(source, path, above);
  }

  private leaveOut(path: string, why: string): void {
    this.warnings.push(`${path} is left out: ${why}.`);
  }

  private get entries(): number {
    return this.files.length + this.links.length + this.emptyFolders.length;
  }
}

function realFolder(field: string, path: string): string {
  if (path.trim() !== '' && attempt(() => statSync(path))?.isDirectory()) return realpathSync.native(path);
  throw invalid(`${field}: ${quoted(path)} is not a folder on this machine`);
}

/**
 * The upload often runs as root, and sites serve every file that they get to anybody. So only world-readable files are
 * published, as an unprivileged TFTP server would serve no others.
 */
function isReadableByAll(stats: Stats): boolean {
  const needed = constants.S_IROTH | (stats.isDirectory() ? constants.S_IXOTH : 0);
  return (stats.mode & needed) === needed;
}

/** Whether `path` and each folder between it and `base` are world-readable. `base` is exempt: the operator named it. */
function isOpenBelow(base: string, path: string): boolean {
  return path === base || (isReadableByAll(statSync(path)) && isOpenBelow(base, dirname(path)));
}

function isWithin(folder: string, path: string): boolean {
  return join(path, '/').startsWith(join(folder, '/'));
}
