import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { sha256 } from '../../adapters/pki/digest';
import { MasterKey } from '../../adapters/pki/sealing';
import { ClusterBackups } from '../../adapters/store/cluster-backups';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { ROOT } from '../../adapters/system/installation';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';

afterAll(stopEverything);

// The fixtures are throwaway fleets, made for these tests. Never remake one: it stands for what users have stored.
test('a fleet that was saved in format 1 opens whole, with an empty Temporal', async () => {
  const data = scratch();
  cpSync(join(ROOT, 'test/saved/format-1'), data, { recursive: true });
  const server = await new TestServer({}, data).start();
  const fqdn = 'proxy.shop1.example.com';

  const [proxy, ...others] = await server.json('proxy', 'list');
  expect([proxy, others]).toMatchObject([{ fqdn, state: 'ready', cnames: ['alias.example.com'] }, []]);
  await server.json('proxy', 'config', fqdn, '-o', join(data, 'proxy.tar.gz'));
  expect(sha256(readFileSync(join(data, 'proxy.tar.gz')))).toBe(proxy.tarballDigest);
  // Packing a new tarball opens the stored keys.
  expect(await server.json('proxy', 'set', fqdn, '--max-cache', '1')).toMatchObject({
    fingerprint: proxy.fingerprint,
  });
  expect(await server.json('node', 'token', 'shop1')).toMatchObject({ name: 'shop1', state: 'joining' });
});

test('so does a cluster, with its root and its backup, and gets its Schedule back', async () => {
  const data = scratch();
  cpSync(join(ROOT, 'test/saved/clusters-format-1'), data, { recursive: true });
  const server = await new TestServer({}, data).start();

  const members = [
    { name: 'a', role: 'manager', rootReplica: true },
    { name: 'b', role: 'agent' },
  ];
  expect(await server.json('cluster', 'list')).toMatchObject([{ name: 'shop', generation: 1, members }]);
  expect(await server.json('cluster', 'credentials', 'shop', '-o', scratch())).toMatchObject({
    endpoints: [{ node: 'a' }],
  });
  const [{ id }] = await server.json('cluster', 'backups', 'shop');
  const master = new MasterKey(Buffer.from(server.file('master.key').trim(), 'hex'));
  const backups = new ClusterBackups(new DirectoryStore(join(data, 'store')), master);
  expect(await text(backups.open('shop', id))).toBe('the state');
  const schedule = await server.withTemporal((client) => client.schedule.getHandle('backup/shop').describe());
  expect(schedule.spec.intervals).toMatchObject([{ every: 12 * 3_600_000 }]);
});
