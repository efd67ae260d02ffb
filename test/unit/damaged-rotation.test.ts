import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { rotationActivities } from '../../activities/control/rotation';
import { MasterKey } from '../../adapters/pki/sealing';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { Fleet } from '../../adapters/store/fleet';
import { backUp, examineBackup } from '../../adapters/store/fleet-backup';
import { settings } from '../../model/settings';
import { DAY } from '../../model/values/quantities';
import { CertificateRegister } from '../../services/certificates/register';
import { RecordRestore } from '../../services/fleet/record-restore';
import { removeScratch, scratch } from '../support/shell';

const KEY = Buffer.alloc(32, 1);
const TORN = Buffer.from('{');

let fleet: Fleet;
beforeAll(async () => {
  fleet = await Fleet.open(new DirectoryStore(scratch()), new MasterKey(KEY), settings.parse({}));
});
afterAll(removeScratch);

/** Returns a function that restores the rotation's record from a backup taken after it. */
async function rotateAndBackUp() {
  for (const stage of ['announce', 'promote', 'retire']) await fleet.authorities[stage]('fleet');
  const ca = (await fleet.authorities.read()).fleet;
  await fleet.serverCertificates.put('gateway', await ca.issueServer(['hub.test'], {}, DAY));
  const path = join(scratch(), 'backup');
  await backUp(fleet.store, KEY.toString('hex'), { path, cipher: undefined });
  const source = { name: path, open: () => createReadStream(path), cipher: undefined };
  return async () =>
    new RecordRestore(fleet, source, await examineBackup(source)).restore(['rotations/fleet']);
}

test('a restore of a damaged rotation never brings back a root that was retired', async () => {
  const [older, newer] = [await rotateAndBackUp(), await rotateAndBackUp()];
  const { fingerprint } = (await fleet.authorities.read()).fleet;
  await fleet.store.write('rotations/fleet', TORN);
  await expect(older()).rejects.toThrow('would bring back a root that has been replaced');
  await newer();
  expect((await fleet.authorities.read()).fleet.fingerprint).toBe(fingerprint);
});

test('a rotation counts a site whose record is damaged as still on the old root', async () => {
  await fleet.store.write('nodes/torn', TORN);
  const { findStragglers } = rotationActivities({ fleet, register: new CertificateRegister(fleet, {}) });
  expect((await findStragglers({ ca: 'fleet' })).listed).toEqual([{ role: 'node', name: 'torn' }]);
  expect((await findStragglers({ ca: 'serving' })).listed).toEqual([]);
});
