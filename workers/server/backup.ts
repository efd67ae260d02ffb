/** `server backup` and `server restore`. They work on the store itself, and need neither a server nor Temporal. */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { decryptionWith, encryptionTo } from '../../adapters/formats/age';
import { MasterKey } from '../../adapters/pki/sealing';
import { Fleet, rootsIn } from '../../adapters/store/fleet';
import {
  backUp,
  examineBackup,
  isHalfRestored,
  restore,
  type BackupSource,
  type Manifest,
} from '../../adapters/store/fleet-backup';
import type { DataDirectory } from '../../adapters/system/data-directory';
import { BeachheadError } from '../../model/errors';
import type { DecryptionKey, EncryptionKey } from '../../model/fleet/backup-keys';
import { Damage } from '../../model/fleet/damage';
import type { Settings } from '../../model/settings';
import { formatTime } from '../../model/values/text';
import { RecordRestore, type RestoredRecords } from '../../services/fleet/record-restore';
import { Resuming } from '../../services/fleet/resuming';
import { masterKeyOf, storeFor } from './first-start';

export interface BackupInfo {
  file: string;
  store: string;
  takenAt: string;
  objects: number;
  encrypted: boolean;
  warnings: string[];
}

/** `askForKey` may prompt, so it is called only once there is a fleet to back up. */
export async function backUpServer(
  data: DataDirectory,
  settings: Settings,
  file: string,
  askForKey: () => Promise<EncryptionKey | undefined>,
): Promise<BackupInfo> {
  const store = await storeFor(data, settings.s3);
  if (!(await Fleet.existsIn(store)))
    throw new BeachheadError(
      'NotFound',
      `${store.location} holds no fleet. Give the server's --data and --settings.`,
    );
  const key = await masterKeyOf(data, false, store);
  // Check the master key now. A backup with the wrong key would otherwise fail only when it is needed.
  await (await Fleet.open(store, new MasterKey(Buffer.from(key, 'hex')), settings)).authorities.read();
  const to = await askForKey();
  const taken = await backUp(store, key, { path: file, cipher: to && encryptionTo(to) });
  const warnings = to ? [] : ['It holds the master key in the clear, and so every secret of the fleet.'];
  return { ...summaryOf(taken), file, store: store.location, encrypted: to !== undefined, warnings };
}

export async function restoreServer(
  data: DataDirectory,
  settings: Settings,
  file: string,
  key: DecryptionKey | undefined,
): Promise<BackupInfo> {
  const store = await storeFor(data, settings.s3);
  const source = sourceOf(file, key);
  const backup = await examineBackup(source);
  const present = (await data.readSecret('master.key'))?.toLowerCase();
  if (present !== undefined && present !== backup.masterKey)
    throw new BeachheadError(
      'Conflict',
      `${data.path} has another fleet's master key. Use a new data directory.`,
    );
  await restore(store, source, backup, {
    before: () => data.writeSecret('master.key', backup.masterKey),
    after: async () => {
      const fleet = await Fleet.open(store, new MasterKey(Buffer.from(backup.masterKey, 'hex')), settings);
      await new Resuming(fleet).beginHold(backup.takenAt);
    },
  });
  const warning =
    `The server starts on hold, until half of its nodes have shown what was revoked after ${formatTime(backup.takenAt)}. ` +
    '"beachhead doctor" says how many have, and what runs that the backup lacks. "beachhead server resume" ends the hold sooner.';
  return {
    ...summaryOf(backup),
    file,
    store: store.location,
    encrypted: key !== undefined,
    warnings: [warning],
  };
}

/** It opens the fleet by the backup's root record, so that the store's own can be among those that are restored. */
export async function restoreRecords(
  data: DataDirectory,
  settings: Settings,
  { file, key, only }: { file: string; key: DecryptionKey | undefined; only: string[] },
): Promise<RestoredRecords> {
  const store = await storeFor(data, settings.s3);
  const refusal = (cause: string): BeachheadError =>
    new BeachheadError('Conflict', `${cause} Nothing was changed.`);
  // Every fleet has a token, which shows that this is its store even if the root record is gone.
  if (
    (await isHalfRestored(store)) ||
    !((await Fleet.existsIn(store)) || (await store.list('api-tokens/')).length > 0)
  )
    throw refusal(
      `${store.location} holds no fleet. Give the server's --data and --settings, or leave out --only.`,
    );
  if (settings.s3.bucket === undefined && (await stat(store.location)).uid !== process.getuid?.())
    throw refusal(`The server could not read what you write. Run this as the owner of ${store.location}.`);
  const masterKey = await masterKeyOf(data, false, store);

  const source = sourceOf(file, key);
  let rootCopy: Buffer = Buffer.alloc(0);
  const backup = await examineBackup(source, async (name, content) => {
    if (name === 'fleet/root') rootCopy = await buffer(content);
  });
  const copy = rootsIn(store).parse('root', rootCopy);
  if (copy instanceof Damage) throw refusal(`fleet/root is damaged in ${file}. Try another backup.`);
  const live = await rootsIn(store).getIfSound('root');
  if (backup.masterKey !== masterKey || (live && live.id !== copy.id))
    throw refusal(`${file} is a backup of another fleet.`);

  const fleet = await Fleet.open(store, new MasterKey(Buffer.from(masterKey, 'hex')), settings, {
    root: copy,
  });
  // A backup's own listing shows each key under "store/".
  return new RecordRestore(fleet, source, backup).restore([
    ...new Set(only.map((each) => each.replace(/^store\//, ''))),
  ]);
}

function sourceOf(file: string, key: DecryptionKey | undefined): BackupSource {
  return { name: file, open: () => createReadStream(file), cipher: key && decryptionWith(key) };
}

function summaryOf({ takenAt, objects }: Manifest): Pick<BackupInfo, 'takenAt' | 'objects'> {
  return { takenAt, objects: Object.keys(objects).length };
}
