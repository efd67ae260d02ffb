import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { parse } from 'yaml';
import { sha256 } from '../../adapters/pki/digest';
import { ROOT } from '../../adapters/system/installation';
import { attempt } from '../../model/errors';
import { cluster, holding, member } from '../support/clusters';
import { eventually } from '../support/conditions';
import { imageArchive } from '../support/image-archives';
import { PROXY_SETTINGS, proxyHost } from '../support/proxy-host';
import { stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';
import { BareProxy, postAs, REPORT } from '../support/site';
import { plant } from '../support/trees';
import type { WorkingNode } from '../support/working-node';

const truncated = (content: Buffer) => content.subarray(0, content.length / 2);
const DAMAGE: Record<string, (content: Buffer) => Buffer | string> = {
  empty: () => '',
  truncated,
  'of the wrong shape': () => '{"format": 1, "at": [], "labels": 7}',
};
const inPem = (content: Buffer) => String(content).replace(/(CERTIFICATE-----\\n).{8}/, '$1AAAAAAAA');
const inSealed = (content: Buffer) => String(content).replace(/("sealed(?:Key)?": ").{8}/, '$1AAAAAAAA');

const server = new TestServer(PROXY_SETTINGS);
const backup = join(scratch(), 'backup');
const hosts: WorkingNode[] = [];
const tree = () => plant({ 'pxelinux.cfg/default': crypto.randomUUID() });

const pathOf = (key: string) => join(server.data, 'store', key);
const keysUnder = (prefix: string) =>
  server
    .storedFiles()
    .map((file) => relative(pathOf(''), file))
    .filter((key) => key.startsWith(prefix));
const get = async (path: string) => {
  const { status, body } = await server.http('GET', path);
  expect({ path, status, error: body.error }).toEqual({ path, status: 200 });
  return body;
};
const doctor = async () => (await server.cli(['doctor', '--json'])).stdout;
const backUp = () => server.json('server', 'backup', backup, '--unencrypted');
const restore = (...keys: string[]) => server.cli(['server', 'restore', backup, '--json', '--only', ...keys]);
const naming = (...texts: string[]) =>
  expect.arrayContaining(texts.map((text) => expect.stringContaining(text)));

/** Returns a function that undoes it. */
function damage(keys: string[], how: (content: Buffer) => Buffer | string = truncated) {
  const before = keys.map((key) => readFileSync(pathOf(key)));
  keys.forEach((key, index) => {
    writeFileSync(pathOf(key), how(before[index]));
    expect({ key, same: readFileSync(pathOf(key)).equals(before[index]) }).toEqual({ key, same: false });
  });
  return () => keys.forEach((key, index) => writeFileSync(pathOf(key), before[index]));
}

async function site(name: string) {
  const host = await proxyHost(server, name);
  hosts.push(host);
  const fqdn = `${name}.test`;
  await server.execute('onboardProxy', { fqdn, node: name });
  await server.http('PATCH', `/nodes/${name}`, { labels: { site: name } });
  const access = await BareProxy.accessOf(server, fqdn);
  const proxy = await BareProxy.enrol(access);
  await proxy.post('/v1/proxy-check-in', REPORT);
  const held = await host.held();
  const calls = {
    node: () => postAs(held, '/v1/identity/trial', {}),
    proxy: () => proxy.post('/v1/identity/trial', {}),
    tarball: () => BareProxy.enrol(access),
  };
  return { host, fqdn, held, proxy, calls };
}

type Site = Awaited<ReturnType<typeof site>>;
let hurt: Site, sound: Site, token: string, revokedToken: string, revokedInvitation: string;

beforeAll(async () => {
  await server.start();
  [hurt, sound] = await Promise.all([site('hurt'), site('sound')]);
  const create = async (name: string) => (await server.http('POST', '/tokens', { name })).body.token;
  [token, revokedToken] = [await create('ci'), await create('old')];
  await server.execute('createCluster', { name: 'shop', driver: 'swarm', initNode: 'hurt' });
  plant({ 'memberships/hurt': JSON.stringify({ format: 1, cluster: 'shop' }) }, pathOf(''));
  writeFileSync(pathOf('clusters/shop'), JSON.stringify(cluster([member('hurt')], { initNode: 'hurt' })));
  succeeded(await server.cli(['secret', 'set', 'password'], 'hush'));
  succeeded(await server.cli(['image', 'push', await imageArchive('node', 'one', 'amd64', ['base'])]));
  succeeded(await server.cli(['cobbler', 'sync', '--trigger', '--tree', tree()]));
  await server.http('POST', '/invitations', { name: 'old' });
  [revokedInvitation] = keysUnder('invitations/');
  await backUp();
  for (const kind of ['tokens', 'invitations']) await server.http('DELETE', `/${kind}/old`);
});
afterAll(async () => {
  await Promise.all(hosts.map((host) => host.switchOff()));
  await stopEverything();
});

describe('with a record of every kind damaged', () => {
  const needed = () => [
    ...['nodes/hurt', 'node-settings/hurt', 'proxies/hurt.test', 'clusters/shop', 'cluster-roots/shop'],
    ...['secrets/password', `api-tokens/${sha256(token)}`, 'images/node', 'boot/newest'],
    ...keysUnder('tarballs/hurt.test/'),
  ];
  const dispensable = () => [
    ...[
      'certificates/node/hurt',
      'certificates/proxy/hurt.test',
      'enrolments/proxy/hurt.test',
      'backups/last',
    ],
    ...['contacts/node/hurt', 'contacts/proxy/hurt.test', 'memberships/hurt'],
    ...keysUnder('revocations/'),
    keysUnder('audit/')[0],
  ];

  async function expectOthersUnharmed(keys: string[]) {
    for (const path of ['/systems', '/clusters', '/unknown', '/certificates', '/audit', '/operations'])
      await get(path);
    expect(await get('/nodes')).toContainEqual(expect.objectContaining({ name: 'sound', state: 'ready' }));
    expect(await get('/proxies')).toContainEqual(expect.objectContaining({ fqdn: 'sound.test' }));
    expect(await get('/tokens')).toContainEqual(expect.objectContaining({ name: 'local' }));
    expect(await server.metrics()).toContain('# TYPE');
    await Promise.all([sound.host.checkIn(), sound.calls.proxy()]);
    const said = await doctor();
    expect(keys.filter((key) => !said.includes(key) && !isReplaced(key))).toEqual([]);
  }

  /** The lists above make the server ask a node for its check-in again, which may arrive before the doctor looks. */
  const isReplaced = (key: string) =>
    key === 'contacts/node/hurt' &&
    typeof attempt(() => JSON.parse(server.file(`store/${key}`)).at) === 'string';

  test.each(Object.keys(DAMAGE))('%s, doctor names each, and the rest of the fleet works', async (how) => {
    const keys = [...needed(), ...dispensable()];
    const undo = damage(keys, DAMAGE[how]);
    await expectOthersUnharmed(keys).finally(undo);
  });

  test.each([
    ['a PEM', inPem, ['proxies/hurt.test', 'cluster-roots/shop', 'certificates/node/hurt']],
    ['a sealed value', inSealed, ['proxies/hurt.test', 'cluster-roots/shop', 'secrets/password']],
  ])('in %s, the same', async (_, how, keys) => {
    const undo = damage(keys, how);
    await expectOthersUnharmed(keys).finally(undo);
  });

  describe('and the server started again', () => {
    let undo: () => void;
    beforeAll(async () => {
      damage(['certificates/server/gateway', `api-tokens/${sha256(server.apiToken)}`], truncated);
      damage(needed());
      undo = damage(dispensable());
      await server.restart();
    });

    test('the damaged sites are told to try again, and not that they are shut out', async () => {
      for (const call of [hurt.calls.node, hurt.calls.proxy])
        await expect(call()).rejects.toMatchObject({ code: 'Unavailable' });
      await sound.calls.node();
    });

    test('an export says what it lacks, and applying it prunes nothing', async () => {
      const { file, warnings } = await get('/fleet');
      const keys = ['clusters/shop', 'nodes/hurt', 'proxies/hurt.test'];
      expect(warnings).toEqual(naming(...keys));
      expect(file).toMatch(/^# This file lacks the cluster shop/);
      expect(parse(file)).toMatchObject({
        nodes: [{ name: 'sound', labels: { site: 'sound' } }, { name: 'hurt' }],
        proxies: [{ fqdn: 'sound.test', node: 'sound' }, { fqdn: 'hurt.test' }],
      });
      const { body } = await server.http('POST', '/fleet/apply', { file, prune: true });
      // The node has two damaged records, and the one that is read first is named.
      const named = naming('clusters/shop', 'hurt is left as it is', 'proxies/hurt.test');
      expect(body).toMatchObject({ changes: [], unchanged: 2, warnings: named });
    });

    test('a warming and an upgrade go on with the others, and name what they leave out', async () => {
      const warming = server.execute('warmProxies', { all: true, repos: ['/repo'], dryRun: true });
      const survey = { files: 2, bytes: 20, missingFiles: 0, missingBytes: 0, fits: true, failures: [] };
      const data = Buffer.from(JSON.stringify(survey));
      await sound.proxy.connection.workflowService.respondActivityTaskCompleted({
        namespace: 'default',
        taskToken: (await Promise.race([sound.proxy.poll(), warming])).taskToken,
        result: { payloads: [{ metadata: { encoding: Buffer.from('json/plain') }, data }] },
      });
      expect(await warming).toMatchObject({
        ready: false,
        proxies: [{ fqdn: 'sound.test', state: 'ready' }],
        warnings: naming('proxies/hurt.test'),
      });
      await sound.proxy.connection.close();
      expect(await server.json('upgrade', '--all', '--only', 'proxy', '--dry-run')).toMatchObject({
        warnings: naming('nodes/hurt', 'proxies/hurt.test'),
      });
    });

    test('a token or an invitation that was revoked is not restored, though its revocation is damaged', async () => {
      for (const key of [`api-tokens/${sha256(revokedToken)}`, revokedInvitation])
        expect(await restore('nodes/hurt', key)).toMatchObject({
          status: 2,
          stderr: expect.stringContaining('has been revoked'),
        });
      expect(await doctor()).toContain('nodes/hurt');
    });

    test('garbage collection keeps what they may refer to, and mends what needs no backup', async () => {
      const revocations = keysUnder('revocations/');
      const { warnings } = await server.execute('collectGarbage', {});
      expect(warnings).toEqual(naming('proxies/hurt.test', 'revocations/token/', 'contacts/proxy/hurt.test'));
      expect([keysUnder('unused-images/'), keysUnder('revocations/')]).toEqual([[], revocations]);
      expect(await doctor()).not.toMatch(/revocations\/|contacts\//);
      undo();
    });

    test('a restore brings them back, with what they need, while the server runs', async () => {
      const named = needed().filter((key) => !/^(tarballs|cluster-roots)\//.test(key));
      const { restored } = JSON.parse(succeeded(await restore(...named)));
      expect(restored.sort()).toEqual(needed().sort());
      const said = await doctor();
      expect(needed().filter((key) => said.includes(key))).toEqual([]);
      await hurt.calls.node();
      await hurt.calls.tarball();
      expect(await get('/audit')).toContainEqual(
        expect.objectContaining({
          action: 'Restore a record',
          request: expect.stringContaining('nodes/hurt'),
        }),
      );
    });
  });
});

describe('a restore of single records', () => {
  test('refuses a sound record that has changed, a key that it lacks, and another fleet', async () => {
    await server.http('PATCH', '/nodes/sound', { labels: { newer: 'yes' } });
    const { status, stderr } = await restore('node-settings/sound', '../master.key');
    expect(status).toBe(2);
    expect(stderr).toContain('node-settings/sound is sound, and has changed since the backup');
    expect(stderr).toContain('../master.key is not in this backup');
    expect(server.file('store/node-settings/sound')).toContain('newer');

    const other = await server.cli([
      'server',
      'restore',
      join(ROOT, 'test/saved/release-1.backup'),
      '--only',
      'nodes/shop1',
    ]);
    expect(other.stderr).toContain('is a backup of another fleet');
    expect(existsSync(pathOf('nodes/shop1'))).toBe(false);
  });

  test("mends the fleet's root, and a large object", async () => {
    const keys = ['fleet/root', keysUnder('image-archives/')[0]];
    const before = keys.map((key) => readFileSync(pathOf(key)));
    damage(keys);
    succeeded(await restore(...keys));
    expect(keys.map((key) => readFileSync(pathOf(key)))).toEqual(before);
  });
});

test('a last report is replaced by the next', async () => {
  damage(['contacts/node/sound', 'contacts/proxy/sound.test']);
  await Promise.all([sound.host.checkIn(), sound.proxy.post('/v1/proxy-check-in', REPORT)]);
  for (const key of ['contacts/node/sound', 'contacts/proxy/sound.test'])
    expect(JSON.parse(server.file(`store/${key}`))).toMatchObject({ format: 1 });
});

test('a damaged serving CA shuts no site out', async () => {
  plant({ 'authorities/serving': '{' }, pathOf(''));
  await eventually(async () =>
    expect((await server.certificateStatus('ca', 'serving')).warning).toContain('authorities/serving'),
  );
  await sound.calls.tarball();
  await get('/systems');
  rmSync(pathOf('authorities/serving'));
});

test('a push or a sync replaces a damaged image or snapshot', async () => {
  const keys = [
    ...keysUnder('image-archives/'),
    `boot/blobs/${JSON.parse(server.file('store/boot/newest')).snapshot}`,
  ];
  damage(keys);
  const undo = damage(['proxies/hurt.test']);
  succeeded(await server.cli(['image', 'push', await imageArchive('node', 'one', 'amd64', ['base'])]));
  for (const key of keysUnder('image-archives/')) expect(key).toContain(sha256(readFileSync(pathOf(key))));
  const { warnings } = await server.json('cobbler', 'sync', '--tree', tree());
  expect(warnings).toEqual(naming('proxies/hurt.test'));
  undo();
});

test("the removal of a damaged cluster's node shuts it out, and says what is left to do", async () => {
  await proxyHost(server, 'lost').then((host) => host.switchOff());
  plant(
    { 'memberships/lost': JSON.stringify({ format: 1, cluster: 'torn' }), 'clusters/torn': '{' },
    pathOf(''),
  );
  expect(await server.cli(['node', 'remove', 'lost'])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(
      /lost is shut out, but is still in torn\..*--only clusters\/torn.*Run "beachhead node remove lost" again/,
    ),
  });
  expect(await get('/nodes/lost')).toMatchObject({ state: 'revoked' });

  await server.json('cluster', 'remove', 'torn');
  expect(await server.json('node', 'remove', 'lost')).toMatchObject({ state: 'removed' });
});

describe('the usual command removes', () => {
  const empty = DAMAGE.empty;

  test('a cluster, whose nodes then give up their roles', async () => {
    const order = { cluster: 'shop', incarnation: 'aaaaaaaa', driver: 'swarm', enrolledAt: 1, generation: 1 };
    const checkIn = () => postAs(hurt.held, '/v1/cluster/check-in', { order, report: holding('hurt') });
    expect(await checkIn()).toEqual({});
    damage(['clusters/shop'], empty);
    expect((await server.cli(['cluster', 'remove', 'shop', '--destroy'])).stderr).toContain(
      'without --destroy',
    );
    await server.json('cluster', 'remove', 'shop');
    expect(await checkIn()).toEqual({ dismissal: { enrolledAt: 1 } });
    expect(keysUnder('cluster')).toEqual([]);
  });

  test('a proxy, which its node is told to remove, and which a restore does not let in again', async () => {
    // Only its tarball then says which identity it had.
    damage(['proxies/sound.test', 'certificates/proxy/sound.test'], empty);
    expect(sound.host.running.size).toBe(1);
    await server.json('proxy', 'remove', 'sound.test');
    await sound.host.checkIn();
    expect(sound.host.running.size).toBe(0);
    expect(keysUnder('tarballs/sound.test/')).toEqual([]);

    expect(JSON.parse(succeeded(await restore('proxies/sound.test'))).warnings).toEqual(naming('is revoked'));
    await expect(sound.calls.tarball()).rejects.toMatchObject({ code: 'Revoked' });
  });

  test('a node, and a restore revokes its proxy, which the removal could not read', async () => {
    damage(['nodes/hurt', 'proxies/hurt.test'], empty);
    await server.json('node', 'remove', 'hurt');
    expect(existsSync(pathOf('nodes/hurt'))).toBe(false);
    succeeded(await restore('nodes/hurt', 'proxies/hurt.test'));
    await eventually(async () => {
      for (const call of [hurt.calls.node, hurt.calls.tarball])
        await expect(call()).rejects.toMatchObject({ code: 'Revoked' });
    });
  });

  test('a token, by the start of its digest', async () => {
    const key = `api-tokens/${sha256(token)}`;
    damage([key], empty);
    await server.json('token', 'revoke', sha256(token).slice(0, 12));
    expect((await restore(key)).stderr).toContain('has been revoked');
  });
});
