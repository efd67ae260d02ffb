import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { saved } from '../support/certificates';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { BareProxy, REPORT } from '../support/site';
import { WorkingNode } from '../support/working-node';

describe('a stored secret', () => {
  let server: TestServer;
  const store = (name) => server.http('PUT', `/secrets/${name}`, { value: 'user:hush' });
  const remove = async (name) => {
    const { status, body } = await server.http('DELETE', `/secrets/${name}`);
    return body.error?.message ?? status;
  };
  const usersOf = async (name) =>
    (await server.http('GET', '/secrets')).body.find((each) => each.name === name).usedBy;
  const cancel = async ({ id }) => {
    await server.json('operation', 'cancel', id);
    await server.ended(id);
  };
  /** Temporal's lists follow a moment late. */
  async function isHeldBy(name, user, release) {
    await eventually(async () => expect(await usersOf(name)).toContain(user));
    expect(await remove(name)).toContain(`The secret ${name} is in use by`);
    await release();
    await eventually(async () => expect(await remove(name)).toBe(200));
  }
  const writeRecord = (key, record) =>
    new DirectoryStore(join(server.data, 'store')).write(key, Buffer.from(JSON.stringify(record)));
  const SQUID = ['--http-proxy', 'http://shop@127.0.0.1:1', '--http-proxy-secret'];

  beforeAll(async () => {
    const cobbler = { every: '30d', url: 'http://127.0.0.1:1/cobbler_api' };
    server = await new TestServer({ parent: { server: 'up.example.com' }, cobbler }).start();
  });
  afterAll(stopEverything);

  test('is listed without its value, and is removed if nothing uses it', async () => {
    await store('spare');
    await server.json('proxy', 'add', 'inline.example.com', '--http-proxy', 'http://u:hush@127.0.0.1:1');
    await server.json('proxy', 'set', 'inline.example.com', '--label', 'topSecret=spare');
    expect(succeeded(await server.cli(['secret', 'list']))).toMatch(
      /^NAME +STORED +USED BY\nspare .* UTC +-\n$/,
    );
    expect(await server.json('secret', 'remove', 'Spare')).toEqual({ name: 'spare' });
    expect(await server.json('secret', 'list')).toEqual([]);
    expect(await server.cli(['secret', 'remove', 'spare'])).toMatchObject({ status: 2 });
  });

  test.each([
    ['its HTTP proxy', [...SQUID, 'of-proxy']],
    ['a registry', ['--registry', 'corp=https://registry.example.com', '--registry-secret', 'corp=of-proxy']],
  ])('is kept for a proxy that needs it for %s', async (_, flags) => {
    await store('of-proxy');
    await server.json('proxy', 'add', 'a.example.com', ...flags);
    await isHeldBy('of-proxy', 'proxy a.example.com', () => server.json('proxy', 'remove', 'a.example.com'));
  });

  test('is kept for a join that has failed, since that can be started again', async () => {
    await store('of-join');
    await cancel((await server.invite('absent', ...SQUID, 'of-join')).operation);
    await isHeldBy('of-join', 'node absent', () => server.json('node', 'remove', 'absent'));
  });

  test('is kept for an invitation', async () => {
    await store('of-invitation');
    await server.json('node', 'invite', 'spring', ...SQUID, 'of-invitation');
    await isHeldBy('of-invitation', 'invitation spring', () => server.json('invitation', 'revoke', 'spring'));
  });

  test("is kept for a node's HTTP proxy until that is replaced, and the node can then still join again", async () => {
    await Promise.all([store('first'), store('second')]);
    const invitation = await server.invite('n1', ...SQUID, 'first');
    // The test's host needs no HTTP proxy.
    const token = { ...invitation.token, httpProxy: undefined };
    await (await WorkingNode.join(server, 'n1', { ...invitation, token })).switchOff();
    await isHeldBy('first', 'node n1', () => server.json('node', 'set', 'n1', ...SQUID, 'second'));
    await isHeldBy('second', 'node n1', () => server.json('node', 'set', 'n1', '--unset', 'http-proxy'));
    await cancel((await server.json('node', 'token', 'n1')).operation);
  });

  test('is kept for an operation that waits', async () => {
    await store('of-warming');
    await BareProxy.enrol(await BareProxy.accessOf(server, 'inline.example.com')).then((proxy) =>
      proxy.post('/v1/proxy-check-in', REPORT),
    );
    const warming = { fqdns: ['inline.example.com'], repos: ['/debian'], tokenSecret: 'of-warming' };
    const { operation } = (await server.http('POST', '/warmings', warming)).body;
    await isHeldBy('of-warming', `operation ${operation.id}`, () => cancel(operation));
  });

  test("is kept for a user's own Schedule, and for the one that the settings make", async () => {
    await Promise.all([store('of-schedule'), store('cobbler')]);
    const schedule = (words: string) => server.temporalCli(['schedule', ...words.split(' ')]).then(succeeded);
    await schedule(
      'create -s nightly --interval 720h --paused --task-queue beachhead --type warmProxies --input {"tokenSecret":"Of-Schedule"}',
    );
    await isHeldBy('of-schedule', 'schedule nightly', () => schedule('delete -s nightly'));
    await isHeldBy('cobbler', 'schedule cobblerSync', () => schedule('delete -s cobblerSync'));
  });

  test('is kept for the rest of an apply, and not for a plan that a terminated one has left', async () => {
    await store('of-plan');
    const workflow = { type: 'onboardProxy', input: { fqdn: 'b.example.com', keySecret: 'of-plan' } };
    const change = { kind: 'proxy', name: 'b.example.com', action: 'add', fields: [], stage: 2, workflow };
    await writeRecord('plans/abcdef01', { format: 1, changes: [change] });
    // No worker polls this queue, so the apply stays where it is.
    const options = { workflowId: 'stuck', taskQueue: 'nowhere', args: [{ plan: 'abcdef01' }] };
    await server.withTemporal((client) => client.workflow.start('applyFleet', options));
    await isHeldBy('of-plan', 'operation stuck', () =>
      server.withTemporal((client) => client.workflow.getHandle('stuck').terminate()),
    );
  });

  test("is kept for Uyuni's login and a cluster's member, and while a record that may name it is damaged", async () => {
    await Promise.all([store('of-uyuni'), store('of-member'), store('unknown')]);
    await server.createCluster('plant', 'swarm', 'n1', saved('{}'));
    // Their commands need a real Uyuni and a real swarm, so the records are written as those would write them.
    const file = join(server.data, 'store/clusters/plant');
    const settings = { role: 'manager', certificateSecret: 'of-member' };
    const member = {
      name: 'n1',
      enrolledAt: 1,
      settings,
      role: 'manager',
      state: 'pending',
      revision: 0,
      rootReplica: false,
    };
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), members: [member] }));
    const login = { format: 1, url: 'https://uyuni.example.com', user: 'admin', passwordSecret: 'of-uyuni' };
    await writeRecord('parents/uyuni', login);
    expect([await remove('of-member'), await remove('of-uyuni')]).toEqual([
      expect.stringContaining('in use by cluster plant.'),
      expect.stringContaining('in use by parent uyuni.'),
    ]);

    writeFileSync(file, '{');
    expect(await remove('unknown')).toContain('The record of cluster plant is damaged');
  });
});
