import { Readable } from 'node:stream';
import {
  backupRecord,
  chooseLatest,
  expiredBackups,
  type Backup,
  type ChosenBackup,
} from '../../model/clusters/backups';
import { BeachheadError } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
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

  /** The newest first, without those whose records are damaged. */
  async list(cluster: string): Promise<Backup[]> {
    return (await this.recordsOf(cluster).survey()).records.sort((a, b) =>
      b.takenAt.localeCompare(a.takenAt),
    );
  }

  get(cluster: string, id: string): Promise<Backup | undefined> {
    return this.recordsOf(cluster).get(id);
  }

  /** Finds a backup by its id. For the id "latest", the result also explains why that backup was chosen. */
  async require(cluster: string, id: string): Promise<ChosenBackup> {
    const found = id === 'latest' ? await this.latest(cluster) : await this.get(cluster, id);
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

  /** A backup whose record is damaged stays until every backup that is kept is newer. Ids sort by time. */
  async prune(cluster: string, keep: number): Promise<void> {
    const [names, sound] = await Promise.all([this.recordsOf(cluster).names(), this.list(cluster)]);
    const expired = expiredBackups(sound, keep).map(({ id }) => id);
    const [oldestKept = ''] = sound.flatMap(({ id }) => (expired.includes(id) ? [] : id)).sort();
    const outlived = expired.length > 0 ? names.filter((id) => id < oldestKept) : [];
    await this.delete(cluster, [...new Set([...expired, ...outlived])]);
  }

  async deleteAll(cluster: string): Promise<void> {
    await this.delete(cluster, await this.recordsOf(cluster).names());
  }

  private async delete(cluster: string, ids: string[]): Promise<void> {
    for (const id of ids) {
      await this.store.delete(objectOf(cluster, id));
      await this.recordsOf(cluster).delete(id);
    }
  }

  /**
   * Backups from release 1 have no log index in their record, so it is read from the archive. Only those of the newest
   * generation need it.
   */
  private async latest(cluster: string): Promise<ChosenBackup | undefined> {
    const { records: backups, damaged } = await this.recordsOf(cluster).survey();
    const newest = Math.max(...backups.map(({ generation }) => generation));
    for (const backup of backups)
      if (backup.generation === newest)
        backup.index ??= await logIndexIn(this.open(cluster, backup.id)).catch(ignoreDamage);
    const chosen = chooseLatest(backups);
    const unread = damaged.slice(0, 5).map(({ key }) => ` ${key} is damaged, and could not be compared.`);
    return chosen && { ...chosen, reason: [chosen.reason, ...unread].join('') };
  }

  recordsOf(cluster: string): Collection<typeof backupRecord> {
    return new Collection(this.store, `cluster-backups/${cluster}`, backupRecord);
  }
}

function objectOf(cluster: string, id: string): string {
  return `cluster-states/${cluster}/${id}`;
}
