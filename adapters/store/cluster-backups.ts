import { Readable } from 'node:stream';
import {
  backupRecord,
  chooseLatest,
  expiredBackups,
  type Backup,
  type ChosenBackup,
} from '../../model/clusters/backups';
import { BeachheadError } from '../../model/errors';
import { logIndexIn } from '../formats/cluster-archive';
import { sealStream, unsealStream, type MasterKey } from '../pki/sealing';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

/** Clusters' states, each sealed under a key of its own. */
export class ClusterBackups {
  constructor(
    private readonly store: ObjectStore,
    private readonly master: MasterKey,
  ) {}

  /** The newest first. */
  async list(cluster: string): Promise<Backup[]> {
    return (await this.recordsOf(cluster).all()).sort((a, b) => b.takenAt.localeCompare(a.takenAt));
  }

  get(cluster: string, id: string): Promise<Backup | undefined> {
    return this.recordsOf(cluster).get(id);
  }

  /** Finds a backup by its id. For the id "latest", the result also explains why that backup was chosen. */
  async require(cluster: string, id: string): Promise<ChosenBackup> {
    const found =
      id === 'latest' ? chooseLatest(await this.candidates(cluster)) : await this.get(cluster, id);
    if (found) return found;
    throw new BeachheadError(
      'NotFound',
      `${cluster} has no backup ${id === 'latest' ? 'at all' : id}. See "beachhead cluster backups ${cluster}".`,
    );
  }

  /** Writes the archive before its record, so that a listed backup is never incomplete. */
  async add(cluster: string, backup: Backup, state: () => AsyncIterable<Buffer>): Promise<void> {
    const object = objectOf(cluster, backup.id);
    const sealed = Readable.from(sealStream(this.master.keyFor(object), state), { objectMode: false });
    // The store reports a failed source stream as its own outage, which would be retried for ever. Throw the cause.
    await this.store.write(object, sealed).catch((error: unknown) => {
      throw sealed.errored instanceof BeachheadError ? sealed.errored : error;
    });
    await this.recordsOf(cluster).put(backup.id, backup);
  }

  /** Damage shows only at the end of the stream. */
  async *open(cluster: string, id: string): AsyncGenerator<Buffer> {
    const object = objectOf(cluster, id);
    const sealed = await this.store.open(object);
    if (!sealed) throw new BeachheadError('Corrupt', `The store has lost ${object}. Choose another backup.`);
    yield* unsealStream(this.master.keyFor(object), sealed.content, object);
  }

  async prune(cluster: string, keep: number): Promise<void> {
    for (const { id } of expiredBackups(await this.list(cluster), keep)) {
      await this.store.delete(objectOf(cluster, id));
      await this.recordsOf(cluster).delete(id);
    }
  }

  /**
   * Backups from release 1 have no log index in their record, so it is read from the archive. Only those of the newest
   * generation need it.
   */
  private async candidates(cluster: string): Promise<Backup[]> {
    const backups = await this.list(cluster);
    const newest = Math.max(...backups.map(({ generation }) => generation));
    for (const backup of backups)
      if (backup.generation === newest) backup.index ??= await logIndexIn(this.open(cluster, backup.id));
    return backups;
  }

  private recordsOf(cluster: string): Collection<typeof backupRecord> {
    return new Collection(this.store, `cluster-backups/${cluster}`, backupRecord);
  }
}

function objectOf(cluster: string, id: string): string {
  return `cluster-states/${cluster}/${id}`;
}
