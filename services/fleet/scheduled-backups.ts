import { addAbortSignal, type Readable } from 'node:stream';
import { cipherPairFor } from '../../adapters/pki/backup-cipher';
import { backupNotesIn, scheduleNotesIn } from '../../adapters/store/backup-notes';
import type { Fleet } from '../../adapters/store/fleet';
import { archiveOf, examineBackup, type BackupSource } from '../../adapters/store/fleet-backup';
import { kindOf, objectKindsOf } from '../../adapters/store/object-kinds';
import type { ObjectStore } from '../../adapters/store/object-store';
import { BeachheadError, messageOf } from '../../model/errors';
import type { EncryptionKey } from '../../model/fleet/backup-keys';
import { describeSkipped, type Damage } from '../../model/fleet/damage';
import {
  backupFileOf,
  backupFolderOf,
  expiredServerBackups,
  type BackupFacts,
  type ProvedBackup,
  type ScheduleNote,
} from '../../model/fleet/server-backups';

/** No server starts while one of these is damaged. */
const VITAL = ['fleet/root', 'rotations/fleet'];

export interface BackupPlan {
  every: number;
  keep: number;
  masterKey: string;
  /** Both are asked at every backup, since a folder can be unmounted and a passphrase changed. */
  destination: () => Promise<ObjectStore>;
  key: () => Promise<EncryptionKey>;
}

/** The backups that the server takes of itself. Without a plan, the settings ask for none. */
export class ScheduledBackups {
  private readonly notes;

  constructor(
    private readonly fleet: Fleet,
    private readonly plan: BackupPlan | undefined,
  ) {
    this.notes = scheduleNotesIn(fleet.store);
  }

  /** Gives nothing if no backups are scheduled. It reads one record. */
  async facts(): Promise<BackupFacts | undefined> {
    if (!this.plan) return undefined;
    const { since, lastSuccess, lastFailure } = await this.note();
    return { every: this.plan.every, since, lastSuccess, lastFailure };
  }

  /** For a starting server. Returns whether a backup should be taken at once, to show that the settings work. */
  async begin(): Promise<boolean> {
    if (!this.plan) {
      if (await this.notes.has('schedule')) await this.notes.delete('schedule');
      return false;
    }
    if (!(await this.notes.get('schedule'))) await this.update({});
    const { lastSuccess, lastFailure } = await this.note();
    return !lastSuccess || lastFailure !== undefined;
  }

  /** Writes a backup and proves it, or leaves no file. The same `time` gives the same file. */
  async take(time: number, signal: AbortSignal): Promise<ProvedBackup> {
    const { fleet } = this;
    const plan = this.requirePlan();
    // A server on hold has an old store, whose backups would push out the newer ones.
    await fleet.hold.refuse('Conflict');
    const destination = await plan.destination();
    const file = backupFileOf(fleet.id, time);
    const { encrypt, decrypt } = cipherPairFor(await plan.key());
    await write(
      destination,
      file,
      addAbortSignal(signal, await encrypt(archiveOf(fleet.store, plan.masterKey).content)),
    );

    let bytes = 0;
    const open = async (): Promise<Readable> => {
      const found = await destination.open(file);
      if (!found) throw new BeachheadError('Unavailable', `${destination.location} has lost ${file}.`);
      bytes = found.size;
      return addAbortSignal(signal, found.content);
    };
    const { takenAt, objects, damaged } = await this.prove({ name: file, open, cipher: decrypt }).catch(
      async (error: unknown) => {
        await destination.delete(file).catch(() => undefined);
        throw new BeachheadError(
          'Unavailable',
          `The backup failed when it was read back: ${messageOf(error)}`,
        );
      },
    );

    await backupNotesIn(fleet.store).put('last', { format: 1, at: takenAt });
    await this.update({
      lastSuccess: { at: takenAt, file },
      lastFailure: undefined,
      ...(damaged.length === 0 && { lastSound: file }),
    });
    const warnings = describeSkipped(damaged, 'is damaged, and so is its copy');
    return { file, destination: destination.location, takenAt, objects, bytes, warnings };
  }

  /** Returns how many it has deleted. */
  async prune(proved: string): Promise<number> {
    const plan = this.requirePlan();
    const [destination, { lastSound }] = await Promise.all([plan.destination(), this.note()]);
    const folder = backupFolderOf(this.fleet.id);
    const expired = expiredServerBackups(await destination.list(folder), {
      proved,
      keep: plan.keep,
      lastSound,
    });
    for (const file of expired) await destination.delete(file);
    await destination.deleteAbandoned?.(folder);
    return expired.length;
  }

  async noteFailure(reason: string): Promise<void> {
    if (this.plan) await this.update({ lastFailure: { at: new Date().toISOString(), reason } });
  }

  requirePlan(): BackupPlan {
    if (this.plan) return this.plan;
    throw new BeachheadError(
      'Conflict',
      'No backups are scheduled. Set backup.folder or backup.bucket, or run "beachhead server backup FILE".',
    );
  }

  /** Makes the checks that a restore makes, and those of a server that then reads each object with the master key. */
  private async prove(
    source: BackupSource,
  ): Promise<{ takenAt: string; objects: number; damaged: Damage[] }> {
    const kinds = objectKindsOf(this.fleet);
    const findings = new Map<string, Damage | undefined>();
    const { takenAt, objects } = await examineBackup(source, async (key, content) => {
      findings.set(key, await kindOf(kinds, key)?.examine(key, content));
    });
    const damaged = Object.keys(objects)
      .flatMap((key) => findings.get(key) ?? [])
      .filter(({ harmless }) => harmless === undefined);
    const vital = damaged.find(({ key }) => VITAL.includes(key));
    if (vital) throw vital;
    return { takenAt, objects: Object.keys(objects).length, damaged };
  }

  private async note(): Promise<ScheduleNote> {
    return (await this.notes.get('schedule')) ?? { format: 1, since: new Date().toISOString() };
  }

  private async update(changes: Partial<ScheduleNote>): Promise<void> {
    await this.notes.put('schedule', { ...(await this.note()), ...changes });
  }
}

async function write(destination: ObjectStore, file: string, content: Readable): Promise<void> {
  try {
    await destination.write(file, content);
  } catch (error) {
    // The destination reports a source that has failed as its own outage.
    const cause = [content.errored, error].find((each) => each instanceof BeachheadError);
    throw (
      cause ??
      new BeachheadError('Unavailable', `Cannot write to ${destination.location}: ${messageOf(error)}`)
    );
  } finally {
    content.destroy();
  }
}
