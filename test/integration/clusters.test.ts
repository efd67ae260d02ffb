import { sign } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { withGateway } from '../../adapters/gateway/client';
import { download, fetchRoleConfiguration, upload } from '../../adapters/gateway/sealed-transfers';
import { newPrivateKey } from '../../adapters/pki/keys';
import { unsealWith } from '../../adapters/pki/sealing';
import { replicaChallenge } from '../../model/clusters/reports';
import { CONTROL_QUEUE } from '../../model/operations/ids';
import { EMPTY, holding, leading, peers } from '../support/clusters';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { postAs } from '../support/site';
import { WorkingNode } from '../support/working-node';

// The nodes here have no engine, and say what a test tells them to. That tries the server on what no real worker would do.
describe("the server's side of a cluster", () => {
  let server: TestServer, manager: WorkingNode, agent: WorkingNode;
  let [started, proofKey] = [false, undefined];
  const seen = {};

  const as = async (node, use) => {
    const identity = await node.held();
    return withGateway(identity.gateways, identity, use);
  };
  const file = (text) => {
    const path = join(scratch(), 'cluster.yaml');
    writeFileSync(path, text);
    return path;
  };
  const create = (name, ...flags) =>
    server.cli(['cluster', 'create', name, '--driver', 'swarm', '--init-node', 'a', ...flags]);
  const memberOf = async (name) =>
    (await server.json('cluster', 'list'))[0].members.find((each) => each.name === name);

  async function play(name, steps) {
    const node = await WorkingNode.join(server, name);
    await node.switchOff();
    node.steps = { checkHost: () => undefined, ...steps };
    await node.switchOn();
    return node;
  }

  beforeAll(async () => {
    server = await new TestServer().start();
    const asLeader = () => leading('a', { a: 'leader', b: undefined });
    manager = await play('a', {
      observeCluster: () => (started ? asLeader() : EMPTY),
      describeHost: () => ({
        hostname: 'a',
        version: '1',
        engine: '1',
        containers: [],
        images: [],
        cluster: { name: 'shop', membership: 'member', generation: 1, ...asLeader() },
      }),
      examineMember: async ({ slot }) => {
        await as(manager, (gateway) => upload(gateway, slot, Buffer.from('the state')));
        return { ...asLeader(), addresses: [] };
      },
      initCluster: () => ((started = true), asLeader()),
      confirmMember: () => peers({ a: 'leader' })[0],
      shareAdmission: ({ slot }) => as(manager, (gateway) => upload(gateway, slot, Buffer.from('the token'))),
      applyRoleConfiguration: async ({ node, nonce }) => {
        seen.managerConfiguration = await as(manager, fetchRoleConfiguration);
        return sign(
          'sha256',
          Buffer.from(replicaChallenge(node, nonce)),
          proofKey ?? seen.managerConfiguration.controller.root.key,
        ).toString('base64');
      },
    });
    agent = await play('b', {
      observeCluster: () => EMPTY,
      joinCluster: async ({ slot }) => {
        seen.slot = slot;
        seen.admission = String(await as(agent, (gateway) => download(gateway, slot)));
        seen.byOther = await as(manager, (gateway) => download(gateway, slot)).catch((error) => error.code);
        seen.overwritten = await as(agent, (gateway) => upload(gateway, slot, Buffer.from('x'))).catch(
          (error) => error.code,
        );
        return holding('b', 'agent');
      },
      describeHost: () => 'nonsense',
      applyRoleConfiguration: async () =>
        void (seen.agentConfiguration = await as(agent, fetchRoleConfiguration)),
    });
  });
  afterAll(async () => {
    await Promise.all([manager, agent].map((node) => node?.switchOff()));
    await stopEverything();
  });

  test('creates a cluster once, and again only as it was', async () => {
    expect([(await create('Shop')).status, (await create('shop')).status]).toEqual([0, 0]);
    expect(await create('shop', '--config', file('recoverAfter: 5m'))).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/other settings/),
    });
    expect(await server.json('cluster', 'list')).toMatchObject([
      { name: 'shop', state: 'forming', quorum: false, generation: 1 },
    ]);
  });

  test.each([
    [['node', 'add', 'x', '--cluster', 'nowhere'], /no cluster named nowhere/],
    [['node', 'add', 'x', '--role', 'manager'], /role: has no use without a cluster/],
    [
      ['node', 'add', 'a', '--cluster', 'shop', '--role', 'agent'],
      /init node of shop, so it must be a manager/,
    ],
    [['node', 'add', 'x', '--cluster', 'shop', '--san', 'x.test'], /sans: is for managers/],
    [
      ['node', 'add', 'x', '--cluster', 'shop', '--advertise', 'eth0'],
      /advertise: "eth0" must be an IP address/,
    ],
    [['cluster', 'join', 'shop', 'a', '--certificate-secret', 'unset'], /no secret named unset/],
    [['cluster', 'promote', 'shop', 'a'], /a is not in the cluster shop/],
    [['cluster', 'credentials', 'shop'], /No manager of shop has a controller yet/],
    [['cluster', 'recover', 'shop', '--from-backup', '../x'], /fromBackup: .*must be "latest"/],
  ])('refuses %j', async (words, message) => {
    expect(await server.cli(words)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  });

  test.each([
    ['backups:\n  every: 1h', /has no field "backups"; the fields are managers/],
    ['backup:\n  every: daily', /backup.every: "daily" must be a number with a unit/],
    ['agents:\n  containers:\n    x:\n      image: a b', /agents.containers.x.image: must name an image/],
    ['agents:\n  containers:\n    x: {image: a, ports: ["80"]}', /must be HOST_PORT:PORT/],
    [`#${'x'.repeat(70_000)}`, /larger than the limit of 64 KiB/],
  ])('names the fault in a configuration: %#', async (text, message) => {
    expect(await create('other', '--config', file(text))).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(message),
    });
  });

  test('lists a manager as a root replica only once it proves that it holds the root', async () => {
    proofKey = await newPrivateKey();
    const { operation } = await server.json('cluster', 'join', 'shop', 'a', '--no-wait');
    await server.reaches(operation.id, { label: 'Check that a holds the root', state: 'failed' });
    expect(await memberOf('a')).toMatchObject({ rootReplica: false, state: 'joining' });

    proofKey = undefined;
    await eventually(async () => expect(await memberOf('a')).toMatchObject({ rootReplica: true }));
  });

  test('hands an admission to the one node that it is for, while that joins', async () => {
    await server.json('cluster', 'join', 'shop', 'b');
    expect(seen).toMatchObject({ admission: 'the token', byOther: 'Refused', overwritten: 'Refused' });
    await expect(as(agent, (gateway) => download(gateway, seen.slot))).rejects.toMatchObject({
      code: 'Refused',
    });
  });

  test("seals the root's key for its manager alone, differently each time, and gives an agent none", async () => {
    expect(seen.agentConfiguration).toEqual({ containers: {} });
    const sealed = () =>
      as(manager, async (gateway) =>
        Buffer.from(await (await gateway.send('/v1/cluster/kit')).body.arrayBuffer()),
      );
    const [first, second] = [await sealed(), await sealed()];
    expect(first.subarray(0, 256).equals(second.subarray(0, 256))).toBe(false);
    expect(String(unsealWith((await manager.held()).key, first))).toContain('PRIVATE KEY');
    const { key } = await agent.held();
    expect(() => unsealWith(key, first)).toThrow(/sealed for another key/);

    const line = seen.managerConfiguration.controller.root.key.split('\n')[3];
    expect(server.storedFiles()).toContainEqual(expect.stringMatching(/\/shop$/));
    expect(server.storedFiles().filter((file) => readFileSync(file, 'utf8').includes(line))).toEqual([]);
  });

  test('is not silenced by an agent that talks nonsense', async () => {
    expect(await server.json('cluster', 'status', 'shop')).toMatchObject({
      quorum: true,
      members: [{ online: true }, { online: false }],
    });
  });

  test('keeps a backup sealed', async () => {
    const { id, size } = await server.json('cluster', 'backup', 'shop');
    expect(size).toBe('the state'.length);
    expect(server.file(`store/cluster-states/shop/${id}`)).not.toContain('the state');
  });

  test('keeps a node to one cluster', async () => {
    await create('second');
    expect(await server.cli(['cluster', 'join', 'second', 'b'])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/b is in the cluster shop/),
    });
  });

  test('ends the wait of a node that is taken out of its cluster meanwhile', async () => {
    await create('unstarted');
    const node = await play('early', { observeCluster: () => EMPTY, dismissMember: () => undefined });
    try {
      const { operation } = await server.json('cluster', 'join', 'unstarted', 'early', '--no-wait');
      await server.reaches(operation.id, { label: expect.stringMatching(/^Wait, because/) });
      await server.json('cluster', 'leave', 'unstarted', 'early');
      expect(await server.ended(operation.id)).toMatchObject({
        state: 'failed',
        error: { code: 'NotFound', message: expect.stringMatching(/^early is not in the cluster unstarted/) },
      });
    } finally {
      await node.switchOff();
    }
  });

  test.each(['unstarted', 'removed'])(
    'does not count it as a failure if a node to repair has left %s',
    async (name) => {
      expect(await server.execute('settleMember', { name, node: 'early' })).toMatchObject({
        warnings: [`early is no longer in ${name}.`],
      });
    },
  );

  test('puts off a repair that has just failed, unless that was before the node came to this cluster', async () => {
    const failRepairOf = async (name) => {
      const options = { workflowId: `settle/${name}`, taskQueue: CONTROL_QUEUE, args: [{}] };
      await server.withTemporal((client) => client.workflow.start('settleMember', options));
      expect((await server.ended(options.workflowId)).state).toBe('failed');
    };
    const names = ['failing', 'moved'];
    const steps = { observeCluster: () => EMPTY };
    const nodes = await Promise.all(names.map((name) => WorkingNode.join(server, name, undefined, steps)));
    await failRepairOf('moved');
    for (const name of names) {
      const { operation } = await server.json('cluster', 'join', 'unstarted', name, '--no-wait');
      await server.reaches(operation.id, { label: `Put ${name} in the record of unstarted`, state: 'done' });
    }
    await failRepairOf('failing');

    const { incarnation, members } = JSON.parse(server.file('store/clusters/unstarted'));
    await Promise.all(nodes.map((node) => node.switchOff()));
    await eventually(async () => {
      for (const node of nodes) {
        const { enrolledAt } = members.find(({ name }) => name === node.name);
        const order = { cluster: 'unstarted', driver: 'swarm', incarnation, enrolledAt, generation: 1 };
        await postAs(await node.held(), '/v1/cluster/check-in', { order, report: EMPTY });
      }
      expect((await server.operation('settle/moved')).endedAt).toBeUndefined();
    });
    expect((await server.operation('settle/failing')).state).toBe('failed');
  });

  test('says how to upgrade a worker that lacks an activity', async () => {
    const old = await WorkingNode.join(server, 'old');
    const outcome = await server.cli(['cluster', 'join', 'second', 'old']).finally(() => old.switchOff());
    expect(outcome).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/too old.*beachhead upgrade old/),
    });
  });
});
