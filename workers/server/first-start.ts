import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { sha256 } from '../../adapters/pki/digest';
import { MasterKey } from '../../adapters/pki/sealing';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { Fleet } from '../../adapters/store/fleet';
import { isHalfRestored } from '../../adapters/store/fleet-backup';
import type { ObjectStore } from '../../adapters/store/object-store';
import type { DataDirectory } from '../../adapters/system/data-directory';
import { readNamedText } from '../../adapters/system/files';
import { BeachheadError } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import type { Settings } from '../../model/settings';

/** Opens the fleet, making whatever a first start needs. Each piece is saved before anything relies on it. */
export async function openFleet(
  data: DataDirectory,
  settings: Settings,
): Promise<{ fleet: Fleet; firstStart: boolean }> {
  const store = await storeFor(data, settings.s3);
  if (await isHalfRestored(store))
    throw new BeachheadError(
      'Misconfigured',
      `A restore into ${store.location} has not ended. Run "beachhead server restore" again.`,
    );
  const firstStart = !(await Fleet.existsIn(store));
  // The API token is written last at a first start. If it exists and the store is empty, this is the wrong store.
  if (firstStart && existsSync(data.file('api-token'))) {
    throw new BeachheadError(
      'Misconfigured',
      `${data.path} belongs to a fleet, but ${store.location} holds none. Check the settings under "s3". ` +
        'To start a new fleet, use a new data directory.',
    );
  }
  const fleet = await Fleet.open(
    store,
    new MasterKey(Buffer.from(await masterKeyOf(data, firstStart, store), 'hex')),
    settings,
    { summaries: data.file('summaries') },
  );
  // Replace a local token that does not work. Whoever can read it has the master key too, so nothing is given away.
  const digest = sha256((await data.readSecret('api-token')) ?? '');
  if ((await fleet.apiTokens.records.read(digest)) instanceof Damage)
    await fleet.apiTokens.revokeDigest(digest, 'its record was damaged');
  if (!(await fleet.apiTokens.find(digest)))
    await data.writeSecret('api-token', await fleet.apiTokens.create({ name: 'local', role: 'admin' }));
  return { fleet, firstStart };
}

export async function masterKeyOf(
  data: DataDirectory,
  firstStart: boolean,
  store: ObjectStore,
): Promise<string> {
  const path = data.file('master.key');
  if (firstStart && !existsSync(path)) await data.writeSecret('master.key', randomBytes(32).toString('hex'));
  const hex = await data.readSecret('master.key');
  if (hex !== undefined && /^[\da-f]{64}$/i.test(hex)) return hex.toLowerCase();
  const cause =
    hex === undefined ? `${store.location} holds a fleet, but ${path} is missing` : `${path} is damaged`;
  throw new BeachheadError(
    'Misconfigured',
    `${cause}. Copy it from another of the fleet's servers, or from a backup.`,
  );
}

export async function storeFor(data: DataDirectory, s3: Settings['s3'], group = 's3'): Promise<ObjectStore> {
  const { bucket, secretAccessKeyFile } = s3;
  if (bucket === undefined) return new DirectoryStore(data.file('store'));
  const secretAccessKey =
    secretAccessKeyFile && (await readNamedText(`${group}.secretAccessKeyFile`, secretAccessKeyFile)).trim();
  // Loaded only when needed: the SDK is a large part of the start-up time.
  const { S3Store } = await import('../../adapters/store/s3-store.js');
  return new S3Store({ ...s3, bucket, secretAccessKey });
}
