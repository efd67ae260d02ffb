import { backupRecord, expiredBackups, type Backup } from '../../model/cluster/backups';
import { BeachheadError } from '../../model/errors';
import { seal, unseal, type MasterKey } from '../sealing';
import { Collection } from './collection';
import { readWhole, type ObjectStore } from './object-store';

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

  async require(cluster: string, id: string): Promise<Backup> {
    const found = id === 'latest' ? (await this.list(cluster))[0] : await this.get(cluster, id);
    if (found) return found;
    throw new BeachheadError(
      'NotFound',
      `${cluster} has no backup ${id === 'latest' ? 'at all' : id}. See "beachhead cluster backups ${cluster}".`,
    );
  }

  /** The state is written before the record that lists it. */
  async add(cluster: string, backup: Backup, state: Buffer): Promise<void> {
    const object = objectOf(cluster, backup.id);
    await this.store.write(object, seal(this.master.keyFor(object), state));
    await this.recordsOf(cluster).put(backup.id, backup);
  }

  async open(cluster: string, id: string): Promise<Buffer> {
    const object = objectOf(cluster, id);
    const sealed = await readWhole(this.store, object);
    if (!sealed) throw new BeachheadError('Corrupt', `The store has lost ${object}. Choose another backup.`);
    return unseal(this.master.keyFor(object), sealed, object);
  }

  async prune(cluster: string, keep: number): Promise<void> {
    for (const { id } of expiredBackups(await this.list(cluster), keep)) {
      await this.store.delete(objectOf(cluster, id));
      await this.recordsOf(cluster).delete(id);
    }
  }

  private recordsOf(cluster: string): Collection<typeof backupRecord> {
    return new Collection(this.store, `cluster-backups/${cluster}`, backupRecord);
  }
}

function objectOf(cluster: string, id: string): string {
  return `cluster-states/${cluster}/${id}`;
}
