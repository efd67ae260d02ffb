import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { longRunning } from '../../adapters/temporal/long-running';
import { stuckAmong } from '../../model/health/stuck';
import { HOUR } from '../../model/values/quantities';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { BareProxy, REPORT } from '../support/site';
import { WorkingNode } from '../support/working-node';

const FQDN = 'proxy.shop1.example.com';
const FULL = { disk: { freeBytes: 0, totalBytes: 2 ** 30 } };

// The test plays the sites, so that it can say what they see. test/slow/health.test.ts has real ones.
describe('health', () => {
  let server: TestServer, n1: WorkingNode, n2: WorkingNode, proxy: BareProxy;
  let answer = 200;
  const heard = [];
  const webhook = createServer(async (request, response) => {
    const body = await json(request);
    if (answer === 200) heard.push(body);
    response.writeHead(answer).end();
  });

  const get = async (path) => (await server.http('GET', path)).body;
  const tell = (node, news) => Object.assign(node, { news }).checkIn();
  const announced = (name) =>
    heard.flatMap(({ events }) =>
      events.filter((each) => each.name === name).map(({ code, type }) => `${code} ${type}`),
    );

  beforeAll(async () => {
    await once(webhook.listen(0, '127.0.0.1'), 'listening');
    const health = { webhook: `http://127.0.0.1:${webhook.address().port}/hook?key=hush`, gather: '1s' };
    server = await new TestServer({ parent: { server: 'https://parent.example.com' }, health }).start();
    [n1, n2] = await Promise.all(['n1', 'n2'].map((name) => WorkingNode.join(server, name)));
    await server.json('node', 'set', 'n1', '--label', 'region=north');
  });
  afterAll(async () => {
    webhook.close();
    await Promise.all([n1.switchOff(), n2.switchOff()]);
    await stopEverything();
  });

  test('is ok for a sound fleet, and a node that has yet to join needs nobody', async () => {
    await server.invite('n3');
    expect(await server.cli(['status'])).toMatchObject({
      status: 0,
      stdout: '1 unknown, 2 ok. Nothing needs a person.\n',
    });
  });

  test('flags a proxy that has never reported, and not one whose parent has no Salt master', async () => {
    await server.json('proxy', 'add', FQDN);
    expect(await get(`/proxies/${FQDN}`)).toMatchObject({ state: 'ready', health: 'unknown' });
    await eventually(() => expect(announced(FQDN)).toEqual(['never-reported started']));

    proxy = await BareProxy.enrol(await BareProxy.accessOf(server, FQDN));
    await proxy.post('/v1/proxy-check-in', { ...REPORT, problems: ['Salt: no master answers.'], faults: {} });
    expect(await get(`/proxies/${FQDN}`)).toMatchObject({ health: 'ok', problems: [] });
    await eventually(() =>
      expect(announced(FQDN)).toEqual(['never-reported started', 'never-reported ended']),
    );
  });

  test('is the same in the status, the lists, doctor and the metrics, with every problem', async () => {
    await tell(n1, { ...FULL, engineHangs: true });
    await tell(n2, { time: Date.now() - 100_000 });
    const { status, stdout } = await server.cli(['status']);
    expect(status).toBe(1);
    expect(stdout).toMatch(/^node n1: down.*\n {2}Why: {2}Its engine hangs.*\n {2}Next: on n1: systemctl /);
    expect(stdout).toMatch(
      /disk is nearly full[^]*1 down, 1 unknown, 1 degraded, 1 ok. 3 problems need a person/,
    );

    const down = { name: 'n1', health: 'down', healthReason: expect.stringContaining('engine hangs') };
    expect([
      (await get('/nodes'))[0],
      await get('/nodes/n1'),
      (await get('/systems')).systems[0],
    ]).toMatchObject([down, down, down]);
    expect(await get('/doctor')).toContainEqual({
      check: 'health',
      state: 'failed',
      message: expect.stringContaining('n1: Its engine hangs'),
    });
    const metrics = await server.metrics();
    expect(metrics).toContain('beachhead_system_health{kind="node",name="n1",health="down"} 1');
    expect(metrics).toContain(
      'beachhead_system_problem{kind="node",name="n1",code="disk-nearly-full",health="degraded"} 1',
    );
  });

  test('can be asked for a part of the fleet', async () => {
    const namesIn = async (selector) =>
      (await get(`/status?selector=${selector}`)).problems.map(({ name }) => name);
    expect([await namesIn('region=North'), await namesIn('region!=north')]).toEqual([['n1', 'n1'], ['n2']]);
    expect(await server.cli(['status', '--selector', 'region=nroth'])).toMatchObject({
      stdout: 'Nothing matches region=nroth.\n',
    });
    expect(await server.cli(['status', '--selector', 'north'])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('NAME=VALUE'),
    });
  });

  test('is announced once, though the server is killed, and a problem keeps its age', async () => {
    const started = ['engine-not-answering started', 'disk-nearly-full started'];
    await eventually(() => expect(announced('n1')).toEqual(started));
    // A message may be repeated if the server dies before it has noted that the message went.
    await eventually(() =>
      expect(server.file('store/health/watcher').match(/"announced": true/g)).toHaveLength(3),
    );
    const { healthSince } = await get('/nodes/n1');
    await server.restart('SIGKILL');
    expect(await get('/nodes/n1')).toMatchObject({ healthSince: expect.stringContaining(healthSince) });

    await tell(n1, FULL);
    await eventually(() => expect(announced('n1')).toEqual([...started, 'engine-not-answering ended']));
    expect(heard.at(-1).text).toContain('n1 (node) is degraded. No longer true: Its engine hangs');
  });

  test('says so if the webhook fails, without its secret, and sends later what it missed', async () => {
    answer = 500;
    await tell(n1, {});
    const { reason } = await eventually(async () => {
      const found = (await get('/status')).problems.find(({ code }) => code === 'webhook-failing');
      expect(found).toBeDefined();
      return found;
    });
    expect(reason).toMatch(/The webhook at 127.0.0.1:\d+ answers 500.$/);
    answer = 200;
    await eventually(() => expect(announced('n1').at(-1)).toBe('disk-nearly-full ended'));
    await eventually(async () => expect((await get('/status')).problems).toMatchObject([{ name: 'n2' }]));
  });

  test("keeps a repair once, and nothing that a node says of another's proxy", async () => {
    const repairs = [
      { id: 'aaaaaaaa', age: 2 * HOUR, message: 'Its controller was gone, and was made again.' },
      { id: 'bbbbbbbb', age: 0, fqdn: FQDN, message: 'Forged.' },
    ];
    const proxies = [{ fqdn: FQDN, incarnations: [], seen: { condition: 'stopped' } }];
    for (let times = 0; times < 2; times++) await tell(n1, { repairs, proxies });
    const repaired = async (...words) =>
      (await server.json('events', ...words)).filter(({ type }) => type === 'repaired');
    expect(await repaired()).toMatchObject([{ kind: 'node', name: 'n1' }]);
    expect([await repaired('n1', '--since', '1h'), await repaired('n2')]).toEqual([[], []]);
    expect(await get(`/proxies/${FQDN}`)).not.toMatchObject({ health: 'down' });
  });

  test('has events by subject, the newest first', async () => {
    expect(
      (await server.json('events', 'N1', '--limit', '2')).map(({ code, type }) => `${code} ${type}`),
    ).toEqual(['disk-nearly-full ended', 'engine-not-answering ended']);
    expect((await server.cli(['events', 'n2'])).stdout).toMatch(
      /node +n2 +started +degraded +Its clock is 1m4\ds behind/,
    );
    expect(await server.cli(['events', '--since', 'yesterday'])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('such as 30m'),
    });
  });

  test("goes on when the watcher's own record is damaged", async () => {
    writeFileSync(join(server.data, 'store/health/watcher'), '{');
    expect((await get('/nodes/n2')).health).toBe('degraded');
    await eventually(() => expect(announced('n2')).toEqual(['clock-adrift started', 'clock-adrift started']));
  });

  test('finds an operation that waits for approval, and not a join that waits for its host', async () => {
    await server.json('proxy', 'remove', FQDN);
    const { operation } = await server.json('cert', 'rotate-ca', 'serving', '--no-wait');
    const later = Date.now() + HOUR;
    await eventually(async () => {
      const running = await server.withTemporal((client) => longRunning(client, later));
      expect(running).toContainEqual(expect.objectContaining({ node: 'n3' }));
      expect(stuckAmong(running, [], later)).toMatchObject([
        {
          kind: 'server',
          operation: operation.id,
          reason: expect.stringContaining('has waited for approval'),
        },
      ]);
    });
  });

  test('is watched by one workflow, whose history does not grow', async () => {
    const query = "WorkflowType = 'watchHealth'";
    const ids = await server.withTemporal(async (client) => {
      const schedule = client.schedule.getHandle('watchHealth');
      await schedule.trigger('SKIP');
      await eventually(async () =>
        expect((await schedule.describe()).info.numActionsSkippedOverlap).toBeGreaterThan(0),
      );
      const found = [];
      for await (const { workflowId } of client.workflow.list({ query })) found.push(workflowId);
      return found;
    });
    expect(ids).toHaveLength(1);
    expect((await server.history(ids[0])).events.length).toBeLessThan(10);
    await server.keepHistory('watch-health', ids[0]);
  });
});
