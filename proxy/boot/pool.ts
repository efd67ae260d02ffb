import { createHash, type Hash } from 'node:crypto';
import {
  appendFileSync,
  createReadStream,
  mkdirSync,
  readdirSync,
  rmSync,
  statfsSync,
  statSync,
} from 'node:fs';
import { join } from 'node:path';
import type { WantedFile } from '../../model/boot/fetching';
import type { BootFile } from '../../model/boot/tree';
import { BeachheadError } from '../../model/errors';
import { formatBytes } from '../../model/values/text';

/** A proxy's boot files, each named by its digest. A file that is too short is a download in progress. */
export class Pool {
  /** The running hash of each file that is being downloaded. */
  private readonly hashes = new Map<string, { hash: Hash; resumed: boolean }>();

  constructor(private readonly folder: string) {}

  pathOf(digest: string): string {
    return join(this.folder, digest);
  }

  /**
   * Finds the files that must be downloaded. A power cut may have damaged any file, so each is hashed, unless it is in
   * the served tree and unmodified since that was built.
   */
  async lacking(files: BootFile[], trusted: { digests: Set<string>; at: number }): Promise<WantedFile[]> {
    mkdirSync(this.folder, { recursive: true });
    this.hashes.clear();
    const wanted: WantedFile[] = [];

    for (const { digest, size, pieces } of new Map(files.map((file) => [file.digest, file])).values()) {
      const path = this.pathOf(digest);
      if (size === 0) appendFileSync(path, '');
      const found = statSync(path, { throwIfNoEntry: false });
      if (found?.size === size && trusted.digests.has(digest) && Math.floor(found.mtimeMs) <= trusted.at)
        continue;

      let hash = createHash('sha256');
      let held = found?.size ?? 0;
      if (held > 0) for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
      if (held === size && hash.copy().digest('hex') === digest) continue;
      // Start afresh if the file is corrupt, or is hard-linked into a tree, whose readers would see it change.
      if (found && (held >= size || found.nlink > 1)) {
        rmSync(path);
        hash = createHash('sha256');
        held = 0;
      }
      if (size === 0) appendFileSync(path, '');
      else wanted.push({ digest, size, pieces, held });
      this.hashes.set(digest, { hash, resumed: held > 0 });
    }
    return wanted;
  }

  requireRoom(wanted: WantedFile[]): void {
    const { bavail, bsize } = statfsSync(this.folder);
    const needed = wanted.reduce((sum, { size, held }) => sum + size - held + bsize, 0);
    if (needed <= bavail * bsize) return;
    throw new BeachheadError(
      'DiskFull',
      `The boot files need ${formatBytes(needed)}, and the cache volume has ${formatBytes(bavail * bsize)} free. ` +
        'Enlarge it, or lower --max-cache.',
    );
  }

  /** Appends to a file. Returns true once it is complete, and throws if it then has the wrong digest. */
  append(file: WantedFile, bytes: Buffer): boolean {
    const { hash, resumed = false } = this.hashes.get(file.digest) ?? {};
    appendFileSync(this.pathOf(file.digest), bytes);
    hash?.update(bytes);
    file.held += bytes.length;
    if (file.held < file.size) return false;

    this.hashes.delete(file.digest);
    if (hash?.digest('hex') === file.digest) return true;
    rmSync(this.pathOf(file.digest));
    // In a resumed download the earlier bytes may be the bad ones. Only a fresh one shows that the source is corrupt.
    if (resumed) throw new BeachheadError('Unavailable', 'A boot file that was resumed is damaged.');
    throw new BeachheadError(
      'Corrupt',
      `The store's copy of the boot file with the digest ${file.digest} is damaged.`,
    );
  }

  keepOnly(digests: Set<string>): void {
    for (const name of readdirSync(this.folder)) if (!digests.has(name)) rmSync(this.pathOf(name));
  }
}
