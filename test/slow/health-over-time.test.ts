import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { DAY, HOUR, MINUTE } from '../../model/values/quantities';
import { isolatedEnvironment } from '../../scripts/src/local-server';
import { ServerClock } from '../support/clock';
import { cluster, holding, INCARNATION, leading, member } from '../support/clusters';
import { describeWithLab, eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { outcomeOf, scratch, succeeded } from '../support/shell';
import { BareProxy, postAs, REPORT } from '../support/site';
import { plant } from '../support/trees';
import { WorkingNode } from '../support/working-node';

const FQDN = 'proxy.shop1.example.com';

// The server's clock only goes forward, so the tests are in the order of the time that they need.
// libfaketime comes with the lab's programs.
describeWithLab('health, as time passes', () => {
  let server: TestServer, clock: ServerClock, a: WorkingNode, b: WorkingNode, proxy: BareProxy;
  const heard = [];
  const webhook = createServer(async (request, response) =>
    response.end(String(heard.push(await json(request)))),
  );

  const get = async (path) => (await server.http('GET', path)).body;
  const problemOf = async (name, code) =>
    (await get('/status')).problems.find((each) => each.name === name && each.code === code);
  const shows = (name, code, problem) =>
    eventually(async () => expect(await problemOf(name, code)).toMatchObject(problem));
  const ends = (name, code) => eventually(async () => expect(await problemOf(name, code)).toBeUndefined());
  const offline = (events) =>
    events.filter(({ name, code }) => name === 'a' && code === 'offline').map(({ type }) => type);
  const report = async (node, seen) => {
    const order = { cluster: 'shop', incarnation: INCARNATION, driver: 'swarm', generation: 1 };
    const body = { order: { ...order, enrolledAt }, report: seen };
    await postAs(await node.held(), '/v1/cluster/check-in', body);
  };
  const enrolledAt = Date.now();

  beforeAll(async () => {
    await once(webhook.listen(0, '127.0.0.1'), 'listening');
    clock = new ServerClock();
    server = new TestServer({
      parent: { server: 'up.example.com' },
      health: { webhook: `http://127.0.0.1:${webhook.address().port}/`, gather: '1s' },
      certificates: { proxyLifetime: '30d' },
      retention: { events: '20d' },
    });
    server.command = clock.command;
    await server.start();
    [a, b] = await Promise.all(['a', 'b'].map((name) => WorkingNode.join(server, name)));
    await Promise.all([a.switchOff(), b.switchOff()]);
    await server.execute('onboardProxy', { fqdn: FQDN, tftp: true });
    proxy = await BareProxy.enrol(await BareProxy.accessOf(server, FQDN));
    await proxy.post('/v1/proxy-check-in', REPORT);

    const members = ['a', 'b', 'c'].map((name) => member(name, 'manager', { enrolledAt }));
    const pointer = JSON.stringify({ format: 1, cluster: 'shop' });
    plant(
      {
        'clusters/shop': JSON.stringify(cluster(members)),
        'memberships/a': pointer,
        'memberships/b': pointer,
      },
      join(server.data, 'store'),
    );
  });
  afterAll(async () => {
    webhook.close();
    await stopEverything();
  });

  test('a cluster that cannot lose another manager is at risk', async () => {
    const votes = { a: 'leader', b: 'reachable', c: 'unreachable' };
    for (const node of [a, b]) await report(node, leading(node.name, votes));
    expect(await problemOf('shop', 'quorum-at-risk')).toMatchObject({
      health: 'degraded',
      reason: 'Quorum is at risk: with 1 of 3 managers away, it cannot lose another.',
    });
  });

  test('a link that flaps has an event for each change, and few messages', async () => {
    const flaps = 6;
    const events = () => get('/events?name=a').then(offline);
    const messages = () => offline(heard.flatMap((each) => each.events));
    for (let flap = 1; flap <= flaps; flap++) {
      clock.advance(4 * MINUTE);
      await eventually(async () => expect(await events()).toHaveLength(2 * flap - 1));
      await eventually(() => expect(messages().at(-1)).toBe('started'));
      await a.checkIn();
      await eventually(async () => expect(await events()).toHaveLength(2 * flap));
      if (flap === 1) await eventually(() => expect(messages()).toEqual(['started', 'ended']));
    }
    expect(messages().length).toBeLessThanOrEqual(5);
  });

  test("an operation that waits for approval is its subject's problem, until it is called off", async () => {
    const stranded = holding('a', 'manager', { leaderlessFor: HOUR });
    const progress = { commit: 41, term: 2, index: 41 };
    a.steps = { examineMember: () => ({ ...stranded, addresses: ['192.0.2.1'], progress }) };
    await a.switchOn();
    const started = {
      server: await server.json('cert', 'rotate-ca', 'serving', '--no-wait'),
      shop: await server.json('cluster', 'recover', 'shop', '--lost', 'b,c', '--no-wait'),
    };
    clock.advance(15 * MINUTE);
    try {
      for (const [name, { operation }] of Object.entries(started))
        await shows(name, 'operation-stuck', {
          reason: expect.stringContaining('has waited for approval'),
          command: `beachhead operation show ${operation.id}`,
        });
      expect((await server.cli(['status'])).stdout).toMatch(/"Recover shop" has waited for approval/);
    } finally {
      for (const { operation } of Object.values(started))
        await server.json('operation', 'cancel', operation.id);
      await a.switchOff();
    }
    for (const name of Object.keys(started)) await ends(name, 'operation-stuck');
  });

  test('boot files that are behind need a person only after an hour', async () => {
    const tree = plant({ 'pxelinux.cfg/default': 'default local\n' });
    succeeded(await server.cli(['cobbler', 'sync', '--trigger', '--tree', tree]));
    await eventually(async () =>
      expect((await get(`/proxies/${FQDN}`)).problems).toContainEqual(
        expect.objectContaining({ code: 'boot-files-behind' }),
      ),
    );
    expect(await problemOf(FQDN, 'boot-files-behind')).toBeUndefined();
    clock.advance(HOUR + MINUTE);
    await shows(FQDN, 'boot-files-behind', { command: `beachhead proxy show ${FQDN}` });

    const { snapshot } = JSON.parse(server.file('store/boot/newest'));
    const bootFiles = { snapshot, files: 1, since: new Date().toISOString() };
    await proxy.post('/v1/proxy-check-in', { ...REPORT, bootFiles });
    await ends(FQDN, 'boot-files-behind');
  });

  test('a cluster and a server that go without a backup say so', async () => {
    for (const name of ['shop', 'server']) expect(await problemOf(name, 'backup-stale')).toBeUndefined();
    clock.advance(8 * DAY);
    await shows('shop', 'backup-stale', { reason: 'It has no backup.' });
    await shows('server', 'backup-stale', { reason: 'It has no backup.' });

    const words = [...clock.command, 'server', 'backup', join(scratch(), 'backup'), '--unencrypted'];
    succeeded(await outcomeOf(words, { env: isolatedEnvironment(server.data) }));
    await ends('server', 'backup-stale');
    clock.advance(8 * DAY);
    await shows('server', 'backup-stale', { reason: expect.stringMatching(/^Its last backup is from/) });
  });

  test('a certificate that nothing renews is overdue, and then has expired', async () => {
    expect(await problemOf(FQDN, 'certificate-overdue')).toBeUndefined();
    clock.advance(10 * DAY);
    const command = `beachhead cert renew ${FQDN}`;
    await shows(FQDN, 'certificate-overdue', { health: 'degraded', command });
    clock.advance(5 * DAY);
    await shows(FQDN, 'certificate-overdue', { health: 'down', reason: 'Its certificate has expired.' });
  });

  test('events expire, and newer ones are kept', async () => {
    const events = () => get('/events?since=90d&limit=1000');
    const isOld = ({ at }) => Date.parse(at) < clock.now() - 20 * DAY;
    const newer = await eventually(async () => {
      const all = await events();
      expect(all.map(({ code }) => code)).toContain('certificate-overdue');
      expect(all.filter(isOld)).not.toEqual([]);
      return all.filter((each) => !isOld(each));
    });
    await server.execute('collectGarbage', {});
    const left = await events();
    expect(left.filter(isOld)).toEqual([]);
    expect(left).toEqual(expect.arrayContaining(newer));
  });
});
