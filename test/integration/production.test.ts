import { copyFileSync, cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadSettings } from '../../adapters/formats/settings-file';
import { ROOT } from '../../adapters/system/installation';
import { freePort } from '../../adapters/system/ports';
import { runProgram } from '../../adapters/system/programs';
import { composeProgram } from '../../scripts/src/tools';
import { EMPTY, leading, peers } from '../support/clusters';
import { describeWithS3, eventually } from '../support/conditions';
import { startS3, stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';
import { postAs, tarballOf } from '../support/site';
import { WorkingNode } from '../support/working-node';

const HOST = { hostname: 'h', version: '1', engine: '2', containers: [], images: [] };
const parent = { server: 'up.example.com' };

afterAll(stopEverything);

describeWithS3('in production', () => {
  let s3;
  beforeAll(async () => {
    s3 = await startS3();
  });

  test('two servers share a Temporal and a bucket, and a node carries on when one dies', async () => {
    const owner = await new TestServer().start();
    succeeded(await owner.temporalCli(['operator', 'namespace', 'create', '-n', 'pair']));
    const advertise = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
    const settings = {
      s3: { ...s3, prefix: 'pair' },
      parent,
      advertise,
      temporal: { address: owner.temporalAddress, namespace: 'pair' },
    };
    const servers = [
      await new TestServer(settings).start('--gateway', advertise[0]),
      new TestServer(settings),
    ];
    copyFileSync(join(servers[0].data, 'master.key'), join(servers[1].data, 'master.key'));
    await servers[1].start('--gateway', advertise[1]);

    const node = await WorkingNode.join(servers[1], 'n1', undefined, { describeHost: () => HOST });
    await node.switchOff();
    node.checkInEvery = 500;
    await node.switchOn();
    const used = advertise.indexOf(node.gateway.address);
    const [dying, other] = [servers[used], servers[1 - used]];
    const { operation } = await dying.json('proxy', 'add', 'proxy.example.com', '--no-wait');
    await dying.stop('SIGKILL');

    try {
      expect(await other.ended(operation.id)).toMatchObject({ state: 'done' });
      await eventually(async () => expect((await other.json('node', 'status', 'n1')).host).toEqual(HOST));
      expect((await other.json('cert', 'renew', 'n1')).outcomes).toMatchObject([{ state: 'renewed' }]);
    } finally {
      await node.switchOff();
      await other.stop();
      await owner.stop();
    }
  });

  describe('a backup', () => {
    let old: TestServer, heir: TestServer, node: WorkingNode, tarball;
    let generation = 0;
    const file = join(scratch(), 'fleet.backup');
    const key = ['--passphrase-file', join(scratch(), 'passphrase')];
    const report = () => (generation === 0 ? EMPTY : leading('a', { a: 'leader' }, generation));
    afterAll(() => node?.switchOff());

    test('is taken from a server that runs', async () => {
      old = await new TestServer({ parent }).start();
      node = await WorkingNode.join(old, 'a', undefined, {
        describeHost: () => HOST,
        observeCluster: report,
        checkHost: () => undefined,
        confirmMember: () => peers({ a: 'leader' })[0],
        initCluster: () => ((generation = 1), report()),
        applyRoleConfiguration: () => 'AAAA',
      });
      await old.json('proxy', 'add', 'proxy.example.com');
      await old.json('cluster', 'create', 'shop', '--driver', 'swarm', '--init-node', 'a');
      const { operation } = await old.json('cluster', 'join', 'shop', 'a', '--no-wait');
      await old.reaches(operation.id, { label: 'Check that a holds the root' });
      tarball = await tarballOf(old, 'proxy.example.com');
      writeFileSync(key[1], 'correct horse\n');
      expect(await old.json('server', 'backup', file, ...key)).toMatchObject({ encrypted: true });

      await old.json('cert', 'renew', 'a');
      await old.stop();
    });

    test('is refused if it is cut short, or if the store is not empty', async () => {
      const [cut, fresh] = [join(scratch(), 'cut'), new TestServer()];
      writeFileSync(cut, readFileSync(file).subarray(0, -100));
      expect(await fresh.cli(['server', 'restore', cut, ...key])).toMatchObject({
        status: 2,
        stderr: expect.stringMatching(/not a whole backup.*Nothing was changed/),
      });
      expect(readdirSync(fresh.data)).toEqual(['settings.yaml']);
      expect(await old.cli(['server', 'restore', file, ...key])).toMatchObject({
        status: 2,
        stderr: expect.stringMatching(/is not empty/),
      });
    });

    test('keeps a server from starting until its restore has ended', async () => {
      const half = new TestServer();
      await half.json('server', 'restore', file, ...key);
      cpSync(join(half.data, 'store/backups/last'), join(half.data, 'store/fleet/restoring'));
      await expect(half.start()).rejects.toThrow(/A restore .* has not ended/);
      await half.json('server', 'restore', file, ...key);
      expect(existsSync(join(half.data, 'store/fleet/restoring'))).toBe(false);
    });

    test('moves the fleet to S3 and an empty Temporal, where a certificate that was renewed since still counts', async () => {
      heir = new TestServer({ parent, s3: { ...s3, prefix: 'heir' } });
      expect((await heir.json('server', 'restore', file, ...key)).warnings).toEqual([
        expect.stringMatching(/starts on hold/),
      ]);
      await heir.start('--gateway', old.local.info.gateway[0]);
      expect(await tarballOf(heir, 'proxy.example.com')).toEqual(tarball);
      await eventually(async () => expect((await heir.json('node', 'status', 'a')).host).toEqual(HOST));
      expect((await heir.json('cert', 'renew', 'a')).outcomes).toMatchObject([{ state: 'renewed' }]);
      expect((await heir.json('server', 'backup', file, ...key)).store).toMatch(/^s3:/);
    });

    test('does not lower the generation of a cluster that has been recovered since', async () => {
      generation = 3;
      const { incarnation, members } = JSON.parse(old.file('store/clusters/shop'));
      const order = {
        cluster: 'shop',
        driver: 'swarm',
        incarnation,
        enrolledAt: members[0].enrolledAt,
        generation,
      };
      await postAs(await node.held(), '/v1/cluster/check-in', { order, report: report() });
      await eventually(async () =>
        expect(await heir.json('cluster', 'list')).toMatchObject([{ generation: 3, quorum: true }]),
      );
      await heir.keepHistory('catch-up-generation', await heir.lastOf('catchUpGeneration'));
    });
  });

  test('the Compose file is valid, and gives its servers settings that they take', async () => {
    const file = join(ROOT, 'infra/production/compose.yaml');
    const command = [
      'env',
      'HUB=hub.example.com',
      'S3_KEY_ID=GK1',
      await composeProgram(),
      '-f',
      file,
      'config',
      '--format',
      'json',
    ];
    const { services } = JSON.parse(await runProgram(command));
    expect(Object.keys(services)).toEqual([
      'postgres',
      's3',
      'server-1',
      'server-2',
      'temporal',
      'temporal-namespace',
      'temporal-schema',
      'temporal-ui',
    ]);
    const { environment } = services['server-2'];
    expect(await loadSettings({ file: join(scratch(), 'none'), environment, flags: {} })).toMatchObject({
      advertise: ['hub.example.com:7443', 'hub.example.com:7444'],
      temporal: { address: 'temporal:7233', uiAddress: 'temporal-ui:8080' },
      s3: { bucket: 'beachhead', presign: false },
    });
    expect(Object.keys(services).filter((name) => services[name].ports)).toEqual(['server-1', 'server-2']);
  });
});
