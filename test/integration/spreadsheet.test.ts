import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { saved } from '../support/certificates';
import { withToken } from '../support/operator';
import { stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';
import { PROXY_STEPS, WorkingNode } from '../support/working-node';

const SHOPS = `FQDN;Node;Label: region;Label: use
proxy.shop1.example.com;shop1;north;tills
office.shop1.example.com;shop1;north;office
proxy.shop2.example.com;shop2;south;
`;

describe('one spreadsheet', () => {
  let server: TestServer;
  const lines = join(scratch(), 'lines');
  const run = (verb, text, ...flags) => server.json(verb, '-f', saved(text), ...flags);
  const savedFor = () => readFileSync(lines, 'utf8').match(/(?<=^# )\w+/gm);

  beforeAll(async () => {
    const images = { proxy: `registry.example.com/proxy@sha256:${'0'.repeat(64)}` };
    server = await new TestServer({ parent: { server: 'up.example.com' }, images }).start();
  });
  afterAll(stopEverything);

  test('plans the nodes that its rows name, each once, with the labels that its rows share', async () => {
    const plan = succeeded(await server.cli(['plan', '-f', saved(SHOPS)]));
    expect(plan).toMatch(
      /^\+ node shop1\n {4}labels: region=north\n\+ node shop2\n {4}labels: region=south\n\+ proxy [^]*\n5 to add,/,
    );
    expect(await server.json('node', 'list')).toEqual([]);
  });

  test('creates them, and saves lines with which their hosts join and get their proxies', async () => {
    const { entries } = await run('apply', SHOPS, '--join-commands', lines);
    expect(entries.map(({ state }) => state)).toEqual(Array(5).fill('waiting'));
    expect(savedFor()).toEqual(['shop1', 'shop2']);

    const [, joinCommand] = readFileSync(lines, 'utf8').split('\n\n');
    const line = withToken({ ...(await server.http('GET', '/nodes/shop2')).body, joinCommand });
    const node = await WorkingNode.join(server, 'shop2', line, PROXY_STEPS);
    await node.switchOff();
    expect((await server.http('GET', '/proxies/proxy.shop2.example.com')).body.state).toBe('ready');
  });

  test('changes nothing the second time, and saves the lines that are still needed', async () => {
    expect(await run('apply', SHOPS, '--join-commands', lines)).toMatchObject({ entries: [] });
    expect(savedFor()).toEqual(['shop1']);
  });

  test('starts a join again that has ended, and leaves the labels of a node that exists', async () => {
    await server.json('node', 'set', 'shop1', '--label', 'region=east');
    const { operation } = (await server.http('GET', '/nodes/shop1')).body;
    await server.json('operation', 'cancel', operation.id);
    await server.ended(operation.id);
    expect((await run('plan', SHOPS)).changes).toEqual([
      { kind: 'node', name: 'shop1', action: 'add', fields: [] },
    ]);
  });

  test('of proxies prunes no node, and one of nodes no proxy', async () => {
    const removals = async (text) =>
      (await run('plan', text, '--prune')).changes.flatMap(({ action, name }) =>
        action === 'remove' ? name : [],
      );
    expect(await removals('FQDN\nproxy.shop1.example.com\noffice.shop1.example.com\n')).toEqual([
      'proxy.shop2.example.com',
    ]);
    expect(await removals('Node\nshop1\n')).toEqual(['shop2']);
  });

  test('of nodes alone adds and changes nodes', async () => {
    const text = 'Name,Label: region,Window\nshop2,west,\nshop3,west,22:00-05:00 UTC\n';
    expect((await run('apply', text)).entries).toMatchObject([
      { name: 'shop2', action: 'change', state: 'done' },
      { name: 'shop3', action: 'add', state: 'waiting' },
    ]);
    expect((await server.json('node', 'list')).slice(1)).toMatchObject([
      { labels: { region: 'west' } },
      { labels: { region: 'west' }, window: '22:00-05:00 UTC' },
    ]);
  });
});
