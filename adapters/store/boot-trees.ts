import { nothingPublished, publishedTree, type Publication, type PublishedTree } from '../../model/boot/sync';
import { blobsOf, checkWhole, sizeOf, type Assurances, type Manifest } from '../../model/boot/tree';
import { BeachheadError, invalid, messageOf } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import { DAY } from '../../model/values/quantities';
import { unpackManifest } from '../boot/manifests';
import { sha256 } from '../pki/digest';
import { Collection } from './collection';
import { readWhole, type ObjectStore } from './object-store';

const BLOBS = 'boot/blobs/';

/** A blob that no manifest names may be part of an upload that is still going on. */
const KEEP_UNREFERENCED_FOR = DAY;

export function bootBlobObject(digest: string): string {
  return BLOBS + digest;
}

/** Snapshots of Cobbler's tree. Callers of `publish` and `collect` must hold the tree's lock. */
export class BootTrees {
  readonly records: Collection<typeof publishedTree>;

  constructor(private readonly store: ObjectStore) {
    this.records = new Collection(store, 'boot', publishedTree);
  }

  newest(): Promise<PublishedTree | undefined> {
    return this.records.get('newest');
  }

  /** What an upload can build on, and need not send. A damaged manifest is left out, so that it is sent again. */
  async inventory(): Promise<{ snapshot: string | undefined; blobs: string[] }> {
    const [newest, blobs] = await Promise.all([this.replaceable(), this.blobs()]);
    const snapshot = newest?.snapshot;
    const isSound = snapshot !== undefined && (await this.ifKept(snapshot).catch(ignoreDamage)) !== undefined;
    return isSound
      ? { snapshot, blobs }
      : { snapshot: undefined, blobs: blobs.filter((each) => each !== snapshot) };
  }

  async requireNewest(): Promise<PublishedTree> {
    const newest = await this.newest();
    if (!newest) throw nothingPublished();
    return newest;
  }

  async blobs(): Promise<string[]> {
    return (await this.store.list(BLOBS)).map((key) => key.slice(BLOBS.length));
  }

  async putBlob(digest: string, content: Buffer): Promise<void> {
    if (sha256(content) !== digest)
      throw invalid('blob: does not have the digest that names it. Upload it again.');
    await this.store.write(bootBlobObject(digest), content, digest);
  }

  async readBlob(digest: string): Promise<Buffer> {
    const content = await readWhole(this.store, bootBlobObject(digest));
    if (!content) throw notUploaded(digest);
    return content;
  }

  /** Fails unless all of a snapshot is in the store, and it looks whole. */
  async check(snapshot: string, assurances: Assurances): Promise<Manifest> {
    const [tree, newest, stored] = await Promise.all([
      this.manifest(snapshot),
      this.replaceable(),
      this.blobs(),
    ]);
    const held = new Set(stored);
    for (const blob of blobsOf(tree)) if (!held.has(blob)) throw notUploaded(blob);
    if (newest?.snapshot !== snapshot)
      checkWhole(tree, newest && (await this.ifKept(newest.snapshot).catch(ignoreDamage)), assurances);
    return tree;
  }

  /** Publishes a snapshot, unless a more recent one is published already. Returns whichever is then the newest. */
  async publish(publication: Publication, operation: string): Promise<PublishedTree> {
    const { snapshot, at, serverNames } = publication;
    const before = await this.replaceable();
    if (before && Date.parse(before.at) > at) return before;

    const { files } = await this.check(snapshot, publication);
    const previous = before?.snapshot === snapshot ? before.previous : before?.snapshot;
    const record: PublishedTree = {
      format: 1,
      snapshot,
      previous,
      operation,
      at: new Date(at).toISOString(),
      retired: [...(before?.retired ?? []), before?.previous ?? []]
        .flat()
        .filter((each) => each !== snapshot && each !== previous),
      serverNames: serverNames ?? before?.serverNames ?? [],
      files: files.length,
      bytes: sizeOf(files),
    };
    await this.records.put('newest', record);
    return record;
  }

  /**
   * Deletes what neither the newest nor the previous snapshot needs, and counts it. While the manifest of either is
   * damaged, any blob may be needed.
   */
  async collect(now: number): Promise<number> {
    const newest = await this.requireNewest();
    const live = await this.blobsIn([newest.snapshot, newest.previous ?? []].flat()).catch(ignoreDamage);
    if (!live) return 0;
    const retired = (await this.blobsIn(newest.retired).catch(ignoreDamage)) ?? new Set(newest.retired);

    const garbage: string[] = [];
    for (const blob of (await this.blobs()).filter((each) => !live.has(each))) {
      const writtenAt = retired.has(blob)
        ? 0
        : Number((await this.store.writtenAt(bootBlobObject(blob))) ?? now);
      if (now - writtenAt > KEEP_UNREFERENCED_FOR) garbage.push(blob);
    }

    // Manifests go last, so that a collection which is cut short finds the rest again.
    const isManifest = (blob: string): number => Number(newest.retired.includes(blob));
    for (const blob of garbage.sort((a, b) => isManifest(a) - isManifest(b)))
      await this.store.delete(bootBlobObject(blob));
    if (newest.retired.length > 0) await this.records.put('newest', { ...newest, retired: [] });
    return garbage.length;
  }

  /** The newest, for a caller that is about to publish another. A damaged record must not prevent that. */
  private replaceable(): Promise<PublishedTree | undefined> {
    return this.records.getIfSound('newest');
  }

  private async blobsIn(snapshots: string[]): Promise<Set<string>> {
    const blobs = new Set(snapshots);
    for (const snapshot of snapshots) {
      const tree = await this.ifKept(snapshot);
      for (const blob of tree ? blobsOf(tree) : []) blobs.add(blob);
    }
    return blobs;
  }

  private async manifest(snapshot: string): Promise<Manifest> {
    const blob = await this.readBlob(snapshot);
    if (sha256(blob) !== snapshot) {
      // An upload skips the blobs that the store has, so a damaged one would never be replaced.
      await this.store.delete(bootBlobObject(snapshot));
      throw notUploaded(snapshot);
    }
    try {
      return unpackManifest(blob);
    } catch (error) {
      throw invalid(`snapshot: ${messageOf(error)}`);
    }
  }

  private async ifKept(snapshot: string): Promise<Manifest | undefined> {
    const blob = await readWhole(this.store, bootBlobObject(snapshot));
    return blob && unpackManifest(blob);
  }
}

function notUploaded(digest: string): BeachheadError {
  return new BeachheadError(
    'NotFound',
    `The store has no blob ${digest}. Upload the tree again with "beachhead cobbler sync --tree DIR".`,
  );
}
