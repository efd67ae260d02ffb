import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';
import { tarballOf } from '../support/site';

const FQDN = 'proxy.test';
const CORP = 'corp=https://registry.test/shop';

let server: TestServer;

beforeAll(async () => {
  server = await new TestServer({ parent: { server: 'up.example.com' } }).start();
  succeeded(await server.cli(['secret', 'set', 'login'], 'ann:hunter2\n'));
  succeeded(await server.cli(['secret', 'set', 'bare'], 'hunter2'));
});
afterAll(stopEverything);

test.each([
  ['lost', 'there is no secret named lost'],
  ['bare', 'the secret bare must hold USER:PASSWORD'],
])('the secret %s is refused', async (secret, reason) => {
  const { status, stderr } = await server.cli([
    'proxy',
    'add',
    FQDN,
    '--registry',
    CORP,
    '--registry-secret',
    `corp=${secret}`,
  ]);
  expect([status, stderr]).toEqual([2, expect.stringContaining(reason)]);
  expect(stderr).not.toContain('hunter2');
});

test("a stored login is in the proxy's tarball, and an export names only its secret", async () => {
  await server.json(
    'proxy',
    'add',
    FQDN,
    '--registry',
    'Quay.io',
    '--registry',
    CORP,
    '--registry-secret',
    'corp=login',
  );
  const { registries, registry_logins: logins } = await tarballOf(server, FQDN);
  expect([registries, logins]).toEqual([[CORP, 'quay.io'], { corp: 'ann:hunter2' }]);

  const exported = succeeded(await server.cli(['export']));
  expect([exported.includes('corp=login'), exported.includes('hunter2')]).toEqual([true, false]);
  const files = {
    'fleet.yaml': exported,
    'fleet.csv': `fqdn,registry,registry secret\n${FQDN},quay.io; ${CORP},corp=login\n`,
  };
  for (const [name, text] of Object.entries(files)) {
    const file = join(scratch(), name);
    writeFileSync(file, text);
    expect((await server.cli(['plan', '-f', file])).stdout).toContain('Nothing to change');
  }
});

test('--unset takes the registries away, with their logins', async () => {
  expect(await server.json('proxy', 'set', FQDN, '--unset', 'registry')).toMatchObject({ changed: true });
  expect(Object.keys(await tarballOf(server, FQDN)).filter((key) => key.startsWith('registr'))).toEqual([]);
});
