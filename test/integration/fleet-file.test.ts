import { ApplicationFailure } from '@temporalio/common';
import { readFileSync, statSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { parse } from 'yaml';
import { saved } from '../support/certificates';
import { withToken } from '../support/operator';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { PROXY_STEPS, WorkingNode } from '../support/working-node';

const FLEET = `
clusters:
  - { name: shop, driver: swarm, initNode: a }
nodes:
  - { name: a, cluster: shop, labels: { tier: test } }
  - { name: b, window: 22:00-05:00 UTC }
proxies:
  - { fqdn: below.example.com, server: above.example.com }
  - { fqdn: above.example.com, labels: { region: north } }
  - { fqdn: placed.example.com, node: b }
`;

describe('a fleet file', () => {
  let server: TestServer;
  const run = (verb, text, ...flags) => server.json(verb, '-f', saved(text), ...flags);
  const names = async (kind) => (await server.json(kind, 'list')).map((each) => each.name ?? each.fqdn);
  const lines = join(scratch(), 'lines');

  beforeAll(async () => {
    const images = { proxy: `registry.example.com/proxy@sha256:${'0'.repeat(64)}` };
    server = await new TestServer({ parent: { server: 'up.example.com' }, images }).start();
  });
  afterAll(stopEverything);

  test('with faults of any kind changes nothing, and has them all named', async () => {
    const text = `${FLEET}  - fqdn: c.example.com\n    node: nobody\n  - fqdn: d.example.com\n    httpsPort: 80\n  - fqdn: short\n`;
    const { status, stderr } = await server.cli(['apply', '-f', saved(text)]);
    expect([status, stderr.match(/^line \d+: \w+/gm)]).toEqual([
      2,
      ['line 12: node', 'line 14: httpsPort', 'line 15: fqdn'],
    ]);
    expect(await server.json('operation', 'list')).toEqual([]);
  });

  test('past a limit is refused, while other requests wait their turn and are answered', async () => {
    const plan = async (file: unknown) => {
      const { status, body } = await server.http('POST', '/fleet/plan', { file });
      return body.error?.message ?? status;
    };
    const nodes = (count: number) =>
      `nodes:\n${Array.from({ length: count }, (_, i) => `- n${i}\n`).join('')}`;
    const files = [nodes(150_000), nodes(3001), ' '.repeat(17 * 2 ** 20), Array(5000).fill({}), FLEET];
    expect(await Promise.all(files.map(plan))).toEqual([
      expect.stringContaining('past the limit of 30000 entries'),
      expect.stringContaining('makes at least 3001 changes'),
      'The file is larger than the limit of 16 MiB.',
      expect.stringContaining('the text of the file in its field "file"'),
      200,
    ]);
  });

  test('whose client goes away does not keep its place', async () => {
    const headers = { authorization: `Bearer ${server.apiToken}`, 'content-type': 'application/json' };
    const uploads = Array.from({ length: 4 }, () => {
      const upload = request(`${server.apiUrl}/api/v1/fleet/plan`, { method: 'POST', headers });
      upload.on('error', () => undefined).write('{"file": "');
      return upload;
    });
    // Applying has places of its own.
    expect((await server.http('POST', '/fleet/apply', { file: 'nodes: []' })).status).toBe(200);
    for (const upload of uploads) upload.destroy();
    expect((await server.http('POST', '/fleet/plan', { file: FLEET })).status).toBe(200);
  });

  test('is planned, and then applied with a result for each entry', async () => {
    const { stdout } = await server.cli(['plan', '-f', '-'], FLEET);
    expect(stdout).toMatch(
      /^\+ cluster shop\n[^]*\+ node b\n {4}window: 22:00-05:00 UTC\n[^]*\n6 to add, 0 to change, 0 to remove, 0 unchanged.\n$/,
    );
    expect(await names('node')).toEqual([]);

    const { entries } = await run('apply', FLEET, '--join-commands', lines);
    expect(entries.map(({ name, state }) => `${name} ${state}`)).toEqual([
      ...[
        'shop done',
        'a waiting',
        'b waiting',
        'above.example.com done',
        'placed.example.com waiting',
        'below.example.com done',
      ],
    ]);
    expect(await server.json('node', 'list')).toMatchObject([
      { labels: { tier: 'test' } },
      { window: '22:00-05:00 UTC' },
    ]);
    await server.keepHistory('apply-fleet', await server.lastOf('applyFleet'));
  });

  test('does nothing the second time, even while its sites are still awaited', async () => {
    const now = new Date().toISOString();
    expect((await server.cli(['apply', '-f', saved(FLEET), '--prune'])).stdout).toBe('Nothing to change.\n');
    expect(await server.json('operation', 'list', '--since', now)).toEqual([]);
  });

  test('saves lines that let the new hosts in, where their proxies then start', async () => {
    const [, joinCommand] = readFileSync(lines, 'utf8').split('\n\n');
    expect([joinCommand.slice(0, 10), statSync(lines).mode & 0o777]).toEqual(['# b, until', 0o600]);
    const node = await WorkingNode.join(
      server,
      'b',
      withToken({ ...(await server.http('GET', '/nodes/b')).body, joinCommand }),
      PROXY_STEPS,
    );
    await node.switchOff();
    expect((await server.http('GET', '/proxies/placed.example.com')).body).toMatchObject({
      state: 'ready',
      node: 'b',
    });
  });

  test('is written back without secrets, as a file that changes nothing', async () => {
    await server.json(
      'proxy',
      'add',
      'far.example.com',
      '--http-proxy',
      'http://user:hush@squid.example.com:3128',
    );
    const { stdout } = await server.cli(['export']);
    expect(stdout).not.toMatch(/hush|stash-/);
    expect(parse(stdout)).toMatchObject({
      clusters: [{ name: 'shop' }],
      nodes: [{ name: 'a', cluster: 'shop' }, { name: 'b' }],
    });
    expect(await run('plan', stdout, '--prune')).toMatchObject({ changes: [], unchanged: 7 });
  });

  test('as a CSV changes just what it has, and removes only proxies, and only with --prune', async () => {
    const csv = 'FQDN;Max cache\r\nabove.example.com;2GB\r\nplaced.example.com;\r\n';
    expect(await run('plan', csv)).toMatchObject({
      changes: [{ action: 'change', fields: [{ field: 'maxCacheMb', from: '102400', to: '2048' }] }],
      unlisted: [{ name: 'below.example.com' }, { name: 'far.example.com' }],
    });
    await run('apply', csv);
    expect(await names('proxy')).toHaveLength(4);
    await run('apply', csv, '--prune');
    expect(await server.json('proxy', 'list')).toMatchObject([
      { maxCacheMb: 2048, labels: { region: 'north' } },
      { node: 'b' },
    ]);
    expect(await names('node')).toEqual(['a', 'b']);
  });

  test('goes on past an entry that fails, and then prunes nothing', async () => {
    const node = await WorkingNode.join(server, 'bare');
    const text = 'proxies: [{ fqdn: bad.example.com, node: bare }, good.example.com, placed.example.com]';
    await node.switchOff();
    node.steps = { checkPorts: () => Promise.reject(ApplicationFailure.nonRetryable('Port 80 is in use.')) };
    await node.switchOn();
    const { status, stdout } = await server
      .cli(['apply', '-f', saved(text), '--prune'])
      .finally(() => node.switchOff());
    expect(status).toBe(1);
    expect(stdout).toMatch(
      /bad.example.com +add +failed .*Port 80 is in use[^]*good.example.com +add +done[^]*above.example.com +remove +failed +It was left/,
    );
  });

  test('keeps to its concurrency, and to a bounded history, across a restart of the server', async () => {
    const csv = ['fqdn,tls', ...Array.from({ length: 205 }, (_, index) => `p${index}.example.com,none`)].join(
      '\n',
    );
    const { operation } = await run('apply', csv, '--concurrency', '8', '--no-wait');
    await server.reaches(operation.id, { label: 'Add the proxy p20.example.com' });
    await server.restart('SIGKILL');
    const { result } = await server.json('operation', 'show', operation.id, '--wait');
    expect(result.entries.map(({ state }) => state)).toEqual(Array(205).fill('done'));

    const started = (await server.history(operation.id)).events.filter(
      (event) => event.startChildWorkflowExecutionInitiatedEventAttributes,
    );
    expect(started).toHaveLength(5);
    const runs = (await server.http('GET', '/operations?limit=1000')).body.filter(({ summary }) =>
      /^Onboard p\d/.test(summary),
    );
    const runningAt = (time) =>
      runs.filter(({ startedAt, endedAt }) => startedAt <= time && time < endedAt).length;
    expect(Math.max(...runs.map(({ startedAt }) => runningAt(startedAt)))).toBeLessThanOrEqual(8);
  });
});
