/** `server backup` and `server restore`. They work on the store itself, and need neither a server nor Temporal. */
import type { DataDirectory } from '../../adapters/data-directory';
import { MasterKey } from '../../adapters/sealing';
import { Fleet } from '../../adapters/store/fleet';
import { backUp, examineBackup, restore, type Manifest } from '../../adapters/store/fleet-backup';
import { BeachheadError } from '../../model/errors';
import type { Settings } from '../../model/settings';
import { formatTime } from '../../model/text';
import { masterKeyOf, storeFor } from './first-start';

export interface BackupInfo {
  file: string;
  store: string;
  takenAt: string;
  objects: number;
  warnings: string[];
}

export async function backUpServer(
  data: DataDirectory,
  settings: Settings,
  file: string,
): Promise<BackupInfo> {
  const store = await storeFor(data, settings.s3);
  if (!(await Fleet.existsIn(store)))
    throw new BeachheadError(
      'NotFound',
      `${store.location} holds no fleet. Give the server's --data and --settings.`,
    );
  const key = await masterKeyOf(data, false, store);
  // A backup with the wrong key would be found out only on the day that it is needed.
  await (await Fleet.open(store, new MasterKey(Buffer.from(key, 'hex')), settings)).authorities.read();
  const warning = 'It holds the master key, and so every secret of the fleet. Keep it as you would that.';
  return { ...summaryOf(await backUp(store, key, file)), file, store: store.location, warnings: [warning] };
}

export async function restoreServer(
  data: DataDirectory,
  settings: Settings,
  file: string,
): Promise<BackupInfo> {
  const store = await storeFor(data, settings.s3);
  const backup = await examineBackup(file);
  const present = (await data.readSecret('master.key'))?.toLowerCase();
  if (present !== undefined && present !== backup.masterKey)
    throw new BeachheadError(
      'Conflict',
      `${data.path} has another fleet's master key. Use a new data directory.`,
    );
  await restore(store, file, backup, () => data.writeSecret('master.key', backup.masterKey));
  const warning =
    `Whatever was revoked after ${formatTime(backup.takenAt)} works again: nodes, proxies and API tokens. Revoke those anew. ` +
    'Nodes and proxies that were added since must be added again.';
  return { ...summaryOf(backup), file, store: store.location, warnings: [warning] };
}

function summaryOf({ takenAt, objects }: Manifest): Pick<BackupInfo, 'takenAt' | 'objects'> {
  return { takenAt, objects: Object.keys(objects).length };
}
