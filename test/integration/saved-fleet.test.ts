import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../adapters/digest';
import { ROOT } from '../../scripts/src/checkout';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';

afterAll(stopEverything);

// The fixture is a throwaway fleet, made for this test. Never remake it: it stands for what users have stored.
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
