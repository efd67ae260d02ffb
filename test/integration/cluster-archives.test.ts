import { randomBytes } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packTarball } from '../../adapters/formats/archive';
import { uploadFile } from '../../adapters/gateway/file-transfers';
import { download, upload } from '../../adapters/gateway/sealed-transfers';
import { sha256, sha256OfFile } from '../../adapters/pki/digest';
import { MasterKey, seal, unseal } from '../../adapters/pki/sealing';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { readWhole } from '../../adapters/store/object-store';
import { S3Store } from '../../adapters/store/s3-store';
import { Slots } from '../../adapters/store/slots';
import { BeachheadError } from '../../model/errors';
import { CONTROL_QUEUE } from '../../model/operations/ids';
import { ArchivingNode } from '../support/archiving-node';
import { holding, leading } from '../support/clusters';
import { describeWithS3, eventually } from '../support/conditions';
import { startS3, stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { NEVER } from '../support/site';
import { configurationFile } from '../support/swarm';

const MiB = 2 ** 20;

function fileOf(mebibytes: number) {
  const path = join(scratch(), 'state');
  for (let written = 0; written < mebibytes; written++) appendFileSync(path, randomBytes(MiB));
  appendFileSync(path, 'the end of the state');
  return path;
}

// Each test goes on from the state that the last one left.
const archives = (inBucket: boolean) => () => {
  let server: TestServer, a: ArchivingNode, store, master: MasterKey;

  const recover = (...flags) => server.json('cluster', 'recover', 'shop', '--yes', ...flags);
  const onHost = () => readdirSync(a.membership.pathOfArchive(''));
  const losesQuorum = async () => {
    a.condition = 'leaderless';
    await eventually(async () =>
      expect((await a.membership.observe('swarm')).leaderlessFor).toBeGreaterThan(1000),
    );
  };
  /** Cuts the link once, at that part. Counts the bytes that go through. */
  const cutOnceAt = (method: string, at: number) => {
    const passed = { bytes: 0, wasCut: false };
    a.onPart = (used, index, length) => {
      if (used !== method) return;
      if (index === at && !passed.wasCut && (passed.wasCut = true))
        throw new BeachheadError('Unavailable', 'The link is cut.');
      passed.bytes += length;
    };
    return passed;
  };

  beforeAll(async () => {
    const s3 = inBucket ? await startS3() : undefined;
    server = await new TestServer(s3 && { s3 }).start();
    store = s3
      ? new S3Store({ ...s3, secretAccessKey: readFileSync(s3.secretAccessKeyFile, 'utf8') })
      : new DirectoryStore(join(server.data, 'store'));
    master = new MasterKey(Buffer.from(server.file('master.key').trim(), 'hex'));
    a = await new ArchivingNode().join(server);
    const file = configurationFile({ recoverAfter: '1s', backup: { every: 0 } });
    await server.createCluster('shop', 'swarm', 'a', file);
    await server.json('cluster', 'join', 'shop', 'a', '--role', 'manager');
  });
  afterAll(async () => {
    await a.node.switchOff();
    await stopEverything();
  });

  test('a state past 128 MiB is backed up and restored over a link that is cut, and each byte crosses once', async () => {
    const once = { bytes: 130 * MiB + 20, wasCut: true };
    a.state = { path: fileOf(130), commit: 10 };
    const sent = cutOnceAt('PUT', 70);
    const backup = await server.json('cluster', 'backup', 'shop');
    expect([backup, sent]).toMatchObject([{ size: 130 * MiB + 20, index: 10 }, once]);
    expect([onHost(), await store.list('uploads/')]).toEqual([[], []]);

    const object = `cluster-states/shop/${backup.id}`;
    const digest = await sha256OfFile(a.state.path);
    expect(sha256(unseal(master.keyFor(object), await readWhole(store, object), object))).toBe(digest);

    a.condition = 'empty';
    const fetched = cutOnceAt('GET', 40);
    expect(await recover('--from-backup', backup.id)).toMatchObject({ state: 'recovered', warnings: [] });
    expect([a.restored, fetched, await store.list('uploads/')]).toEqual([digest, once, []]);
  });

  test('a recovery uploads its archive once the cluster is back', async () => {
    a.state = { path: fileOf(2), commit: 20 };
    const conditions = new Set();
    a.onPart = () => conditions.add(a.condition);
    await losesQuorum();
    expect(await recover()).toMatchObject({ generation: 3, warnings: [] });
    expect([...conditions]).toEqual(['leading']);
    expect((await server.json('cluster', 'backups', 'shop'))[0]).toMatchObject({
      occasion: 'recovery',
      generation: 2,
      index: 20,
    });
  });

  test('a recovery whose upload fails ends well, and says where the archive is', async () => {
    a.onPart = () => Promise.reject(new BeachheadError('Unavailable', 'The link is cut.'));
    await losesQuorum();
    const { state, warnings } = await recover();
    const name = onHost().find((each) => each.includes('-g3-recovery-'));
    expect([state, warnings]).toEqual([
      'recovered',
      [expect.stringMatching(`not uploaded \\(The link is cut.*cluster/archives/${name} in the volume`)],
    ]);
    expect(await sha256OfFile(a.membership.pathOfArchive(name))).toBe(await sha256OfFile(a.state.path));
    expect(await store.list('uploads/')).toEqual([]);
    a.onPart = () => undefined;
  });

  test('"latest" passes over a later archive that lags, and says so', async () => {
    const taken = [];
    for (const commit of [31, 30]) {
      a.state = { path: fileOf(1), commit };
      taken.push({ ...(await server.json('cluster', 'backup', 'shop')), path: a.state.path });
    }
    const [ahead, lagging] = taken;
    a.condition = 'empty';
    const { stdout, stderr } = await server.cli('cluster recover shop --from-backup latest --yes'.split(' '));
    expect(stderr).toContain(
      `by generation and then log index, is ${ahead.id} (a, generation 4, index 31). Taken later, but behind it: ${lagging.id} (a, generation 4, index 30).`,
    );
    expect(stdout).toContain(`from the backup ${ahead.id}`);
    expect(a.restored).toBe(await sha256OfFile(ahead.path));
  });

  test("release 1's archives are ranked by the index that is in them, and restore", async () => {
    const states = [];
    for (const [second, applied] of [51, 50].entries()) {
      const id = `20300101-00000${second}-0000`;
      const facts = JSON.stringify({ format: 1, applied, copied: false });
      const state = await packTarball([{ name: './facts.json', mode: 0o600, content: facts }]);
      const [newest] = await server.json('cluster', 'backups', 'shop');
      const record = { ...newest, id, takenAt: `2030-01-01T00:00:0${second}.000Z`, generation: 5 };
      const object = `cluster-states/shop/${id}`;
      await store.write(object, seal(master.keyFor(object), state));
      await store.write(
        `cluster-backups/shop/${id}`,
        Buffer.from(JSON.stringify({ ...record, format: 1, memberIds: [], index: undefined })),
      );
      states.push(state);
    }
    a.condition = 'empty';
    expect((await recover('--from-backup', 'latest')).plan.evidence[0]).toContain(
      '20300101-000000-0000 (a, generation 5, index 51)',
    );
    expect(a.restored).toBe(sha256(states[0]));
  });

  test("a scheduled backup waits for the site's window, and any upload keeps to its cap", async () => {
    const hours = (from: number) =>
      [from, from + 2]
        .map((each) => new Date(Date.now() + each * 3_600_000).toISOString().slice(11, 16))
        .join('-');
    const lengths = [];
    a.onPart = (_method, _index, length) => lengths.push(length);
    a.state = { path: fileOf(1), commit: 55 };
    await server.json('node', 'set', 'a', '--window', `${hours(3)} UTC`);
    await server.withTemporal((client) =>
      client.schedule.create({
        scheduleId: 'once',
        spec: {},
        state: { triggerImmediately: true },
        action: {
          type: 'startWorkflow',
          workflowType: 'backUpCluster',
          taskQueue: CONTROL_QUEUE,
          args: [{ name: 'shop' }],
          workflowId: 'scheduled',
        },
      }),
    );
    const id = await eventually(async () => {
      const { info } = await server.withTemporal((client) => client.schedule.getHandle('once').describe());
      return info.recentActions[0].action.workflow.workflowId;
    });
    await server.reaches(id, { label: 'Wait for the window' });
    expect(lengths).toEqual([]);
    await server.json('operation', 'cancel', id);

    await server.json('node', 'set', 'a', '--bandwidth', '200kB/s');
    expect(await server.json('cluster', 'backup', 'shop')).toMatchObject({ index: 55 });
    expect(Math.max(...lengths)).toBe(200_000);
    await server.json('node', 'set', 'a', '--unset', 'window', '--unset', 'bandwidth');
    a.onPart = () => undefined;
  });

  test('a damaged backup never reaches the node', async () => {
    a.state = { path: fileOf(2), commit: 60 };
    const { id } = await server.json('cluster', 'backup', 'shop');
    const object = `cluster-states/shop/${id}`;
    const sealed = await readWhole(store, object);
    sealed[100] ^= 1;
    await store.write(object, sealed);
    [a.condition, a.restored] = ['empty', undefined];
    expect(await server.cli(['cluster', 'recover', 'shop', '--from-backup', id, '--yes'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(`Cannot decrypt ${object}`),
    });
    expect([a.restored, await store.list('uploads/')]).toEqual([undefined, []]);
    await recover('--from-backup', '20300101-000000-0000');
  });

  test('an upload that is not the file it was said to be is not kept', async () => {
    const before = await server.json('cluster', 'backups', 'shop');
    a.onPart = (_, index) => {
      const name = onHost().findLast((each) => each.includes('-backup-'));
      if (index === 0) writeFileSync(a.membership.pathOfArchive(name), readFileSync(fileOf(2)));
    };
    expect(await server.cli(['cluster', 'backup', 'shop'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('does not have the digest that the node gave'),
    });
    expect(await server.json('cluster', 'backups', 'shop')).toEqual(before);
    a.onPart = () => undefined;
  });

  test('a slot takes parts only from its node, within its limit, and of the file that was begun', async () => {
    const slots = new Slots(store, master);
    const [mine, others] = [crypto.randomUUID(), crypto.randomUUID()];
    await slots.grant(mine, { node: 'a', maxBytes: 3 * MiB }, 3_600_000);
    await slots.grant(others, { node: 'b', reader: 'b', maxBytes: 3 * MiB }, 3_600_000);
    const { gateway } = a.node;
    const file = { path: a.state.path, digest: await sha256OfFile(a.state.path), size: 2 * MiB + 20 };
    const put = (slot, index, size, digest = file.digest) =>
      gateway.send(`/v1/slots/${slot}/parts/${index}?digest=${digest}`, {
        method: 'PUT',
        headers: { 'content-type': 'application/octet-stream' },
        body: Buffer.alloc(size),
      });
    await uploadFile(gateway, mine, file, NEVER);
    // A late piece changes nothing.
    await put(mine, 0, 20);
    const refusals = [
      uploadFile(gateway, others, file, NEVER),
      put(others, 0, 1),
      gateway.send(`/v1/slots/${others}/file`),
      gateway.send(`/v1/slots/${mine}/parts/0`),
      uploadFile(gateway, mine, { ...file, size: 4 * MiB }, NEVER),
      put(mine, 3, 20),
      put(mine, 2, 21),
      put(mine, 2, 20, '0'.repeat(64)),
    ];
    expect(await Promise.all(refusals.map((each) => each.catch((error) => error.code)))).toEqual([
      ...Array(4).fill('Refused'),
      ...['TooLarge', 'InvalidInput', 'InvalidInput', 'Conflict'],
    ]);
    expect(sha256(await slots.take(mine))).toBe(file.digest);

    await store.write(
      `uploads/${others}`,
      seal(master.keyFor(`uploads/${others}`), Buffer.from('release 1')),
    );
    expect(String(await slots.take(others))).toBe('release 1');
    expect(await store.list('uploads/')).toEqual([]);
  });

  test('a worker of release 1 backs up and restores in one request, and is told when a backup is too large', async () => {
    const state = randomBytes(2 * MiB + 1);
    const [{ generation }] = await server.json('cluster', 'list');
    await a.runWith({
      examineMember: async ({ slot }) => {
        if (a.condition === 'empty') return { followed: 0, addresses: ['192.0.2.1'] };
        await upload(a.node.gateway, slot, state);
        return { ...leading('a', { a: 'leader' }, generation), addresses: [] };
      },
      forceCluster: async ({ slot }) => {
        a.restored = sha256(await download(a.node.gateway, slot));
        a.condition = 'leading';
        return holding('a');
      },
    });
    const { id } = await server.json('cluster', 'backup', 'shop');
    a.condition = 'empty';
    const large = (await server.json('cluster', 'backups', 'shop')).at(-1);
    expect(
      await server.cli(['cluster', 'recover', 'shop', '--from-backup', large.id, '--yes']),
    ).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('too old to fetch more than 128 MiB'),
    });
    await recover('--from-backup', id);
    expect(a.restored).toBe(sha256(state));
  });
};

describe("a cluster's archives, in a directory", archives(false));
describeWithS3("a cluster's archives, in a bucket", archives(true));
