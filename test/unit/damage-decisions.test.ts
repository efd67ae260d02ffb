import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MasterKey } from '../../adapters/pki/sealing';
import { ClusterBackups } from '../../adapters/store/cluster-backups';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { RestoreHold } from '../../adapters/store/restore-hold';
import { Damage, describeSkipped } from '../../model/fleet/damage';
import { refusalToRestore } from '../../model/fleet/record-restore';
import { backupFileOf, expiredServerBackups } from '../../model/fleet/server-backups';
import { DAY } from '../../model/values/quantities';
import { removeScratch } from '../support/shell';
import { plant } from '../support/trees';

afterAll(removeScratch);

test.each([
  ['nodes/a', { kind: 'node', name: 'a' }],
  ['contacts/member/a', { kind: 'node', name: 'a' }],
  ['tarballs/p.test/0123', { kind: 'proxy', name: 'p.test' }],
  ['enrolments/proxy/p.test', { kind: 'proxy', name: 'p.test' }],
  ['cluster-backups/shop/1', { kind: 'cluster', name: 'shop' }],
  ['revocations/proxy/p.test/0123', undefined],
  ['secrets/nodes', undefined],
])('the subject of %s is %j', (key, subject) => expect(new Damage(key, 'Torn.').subject).toEqual(subject));

test('warnings about many damaged records stay few', () => {
  const warnings = describeSkipped(
    Array.from({ length: 5000 }, (_, index) => new Damage(`nodes/n${index}`, 'Torn.')),
  );
  expect([warnings.length, warnings.at(-1)]).toEqual([21, '"beachhead doctor" names 4980 others.']);
});

test.each([
  ['a damaged record', {}, undefined],
  ['a missing record', { live: 'missing' }, undefined],
  ['a record that is the same', { live: 'same' }, undefined],
  ['a sound record that has changed', { live: 'different' }, 'is never replaced'],
  [
    'a copy that is damaged too',
    { copy: new Damage('nodes/a', 'Torn.'), live: 'same' },
    'damaged in this backup too',
  ],
  [
    'a site from before the oldest revocation',
    { revocationsKeptSince: Date.now() },
    'not kept for that long',
  ],
  ['a secret of that age', { key: 'secrets/a', revocationsKeptSince: Date.now() }, undefined],
  ['a CA that was rotated since', { key: 'rotations/fleet', rotatedSince: true }, 'has been replaced since'],
  [
    'an image that was collected',
    { key: 'images/node', lacks: 'image-archives/1' },
    'needs image-archives/1',
  ],
  ['a hold', { key: 'fleet/hold' }, 'is not restored singly'],
])('restoring %s', (_, facts, refusal) => {
  const usual = {
    key: 'nodes/a',
    copy: 'sound',
    live: 'damaged',
    takenAt: '2020-01-01T00:00:00Z',
    revocationsKeptSince: 0,
  };
  expect(refusalToRestore({ ...usual, isRevoked: false, rotatedSince: false, ...facts })).toEqual(
    refusal && expect.stringContaining(refusal),
  );
});

test.each([
  ['keeps the newest', 5, 5, [1, 2, 3]],
  ['keeps the last sound one too', 5, 2, [1, 3]],
  ['keeps the oldest if none is known to be sound', 5, undefined, [2, 3]],
  ['neither counts nor deletes one that is later than the proved one', 3, 3, [1]],
  ['deletes nothing if the proved one is not listed', 6, 6, []],
])('pruning five backups to two %s', (_, proved, lastSound, expired) => {
  const of = (day: number) => backupFileOf('ours', day * DAY);
  const files = [...[1, 2, 3, 4, 5].map(of), backupFileOf('theirs', 0), `${of(0)}.copy`];
  expect(
    expiredServerBackups(files, { proved: of(proved), keep: 2, lastSound: lastSound && of(lastSound) }),
  ).toEqual(expired.map(of));
});

test('a damaged marker is still a hold', async () => {
  const hold = new RestoreHold(new DirectoryStore(plant({ 'fleet/hold': '' })));
  await expect(hold.refuse()).rejects.toThrow('It is on hold');
});

test("a cluster's damaged backup is passed over, said so, and pushed out only by newer ones", async () => {
  const saved = join(__dirname, '../saved/clusters-format-1/store/cluster-backups/shop/20261225-175203-1edf');
  const folder = plant({ 'cluster-backups/shop/2': '{', 'cluster-states/shop/2': 'state' });
  const store = new DirectoryStore(folder);
  const backups = new ClusterBackups(store, new MasterKey(Buffer.alloc(32)));
  const add = (day: number) => {
    const record = { ...JSON.parse(readFileSync(saved, 'utf8')), id: String(day), index: day };
    writeFileSync(
      join(folder, `cluster-backups/shop/${day}`),
      JSON.stringify({ ...record, takenAt: new Date(day * DAY) }),
    );
    return backups.prune('shop', 1);
  };
  await add(1);
  expect(await backups.require('shop', 'latest')).toMatchObject({
    id: '1',
    reason: expect.stringContaining('shop/2 is damaged'),
  });
  expect(await store.list('cluster-states/')).toEqual(['cluster-states/shop/2']);
  await add(3);
  expect(await store.list('')).toEqual(['cluster-backups/shop/3']);
});
