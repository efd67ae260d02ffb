/** Turns the settings under "backup" into a plan, and refuses at the start those that could never work. */
import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { encryptionTo } from '../../adapters/formats/age';
import { DirectoryStore } from '../../adapters/store/directory-store';
import type { Fleet } from '../../adapters/store/fleet';
import type { ObjectStore } from '../../adapters/store/object-store';
import type { DataDirectory } from '../../adapters/system/data-directory';
import { readNamedText, unlessMissing } from '../../adapters/system/files';
import { BeachheadError, invalid } from '../../model/errors';
import { parsePassphraseFile, type EncryptionKey } from '../../model/fleet/backup-keys';
import type { Settings } from '../../model/settings';
import { millisecondsOf } from '../../model/values/quantities';
import { ScheduledBackups } from '../../services/fleet/scheduled-backups';
import { masterKeyOf, storeFor } from './first-start';

export async function scheduledBackups(
  data: DataDirectory,
  { backup, s3 }: Settings,
  fleet: Fleet,
): Promise<ScheduledBackups> {
  const { folder, bucket } = backup;
  if (folder === undefined && bucket === undefined) return new ScheduledBackups(fleet, undefined);

  // All or nothing, so that the store's credentials never go to another server.
  const hasOwnAccess = (backup.endpoint ?? backup.region ?? backup.accessKeyId) !== undefined;
  const access = { ...(hasOwnAccess ? backup : s3), bucket, prefix: backup.prefix, presign: false };
  const inBucket =
    bucket === undefined ? undefined : await storeFor(data, access, hasOwnAccess ? 'backup' : 's3');
  const inStore =
    folder === undefined
      ? bucket === s3.bucket && isWithin(backup.prefix, s3.prefix) && access.endpoint === s3.endpoint
      : isWithin(resolve(folder), resolve(data.file('store')));
  if (inStore)
    throw invalid(
      `backup.${inBucket ? 'bucket' : 'folder'}: is inside the store, so each backup would hold all earlier ones. Choose another place.`,
    );

  const key = (): Promise<EncryptionKey> => keyIn(backup);
  await key();
  return new ScheduledBackups(fleet, {
    every: millisecondsOf(backup.every ?? '1d'),
    keep: backup.keep,
    masterKey: await masterKeyOf(data, false, fleet.store),
    destination: async () => inBucket ?? existingFolder(folder ?? ''),
    key,
  });
}

function isWithin(inner = '', outer = ''): boolean {
  const parts = (path: string): string[] => path.split('/').filter(Boolean);
  return parts(outer).every((part, index) => parts(inner)[index] === part);
}

async function keyIn({ recipients, passphraseFile = '' }: Settings['backup']): Promise<EncryptionKey> {
  if (recipients) {
    encryptionTo({ recipients }, 'backup.recipients');
    return { recipients };
  }
  const setting = 'backup.passphraseFile';
  return { passphrase: parsePassphraseFile(await readNamedText(setting, passphraseFile), setting) };
}

/** The folder is never made: if its disk is not mounted, the backups would land on the server's own. */
async function existingFolder(path: string): Promise<ObjectStore> {
  if ((await unlessMissing(stat(path)))?.isDirectory()) return new DirectoryStore(path);
  throw new BeachheadError(
    'Misconfigured',
    `backup.folder: there is no folder ${path}. Make it, or mount it.`,
  );
}
