import { ApplicationFailure } from '@temporalio/common';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { sha256 } from '../../adapters/pki/digest';
import { writeAtomically } from '../../adapters/system/files';
import { CLI } from '../../adapters/system/installation';
import { PERMISSIONS } from '../../model/fleet/permissions';
import { isolatedEnvironment } from '../../scripts/src/local-server';
import { accessibleNode } from '../support/accessible-node';
import { refusal, routesOf, TokenHolder } from '../support/callers';
import { eventually } from '../support/conditions';
import { PROXY_SETTINGS, proxyHost } from '../support/proxy-host';
import { adopt, stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { BareProxy, REPORT } from '../support/site';
import { WorkingNode } from '../support/working-node';

// Every name of the other region has this word, so one search finds any of them in an answer.
const OTHER = /south/i;

let server: TestServer, admin: TokenHolder, north: TokenHolder;
let hosts: WorkingNode[], shells: Awaited<ReturnType<typeof accessibleNode>>[], member: WorkingNode;
const commands = {};
let theirOperations: string[];

const label = (name: string, region: string) => admin.ask(`PATCH /nodes/${name}`, { labels: { region } });
const names = (rows) => rows.map((each) => each.fqdn ?? each.name).sort();
const echo = createServer((socket) => socket.on('error', () => undefined).pipe(socket));

beforeAll(async () => {
  const images = { ...PROXY_SETTINGS.images, node: `registry.test/node@sha256:${'0'.repeat(64)}` };
  server = await new TestServer({ ...PROXY_SETTINGS, images, health: { gather: '1s' } }).start();
  await once(echo.listen(0, '127.0.0.1'), 'listening');
  admin = await TokenHolder.of(server, { name: 'hq' });
  north = await TokenHolder.of(server, { name: 'nora', selector: 'region=north' });
  hosts = await Promise.all(['north-1', 'south-1', 'hub'].map((name) => proxyHost(server, name)));
  shells = await Promise.all(['north-shell', 'south-shell'].map((name) => accessibleNode(server, name)));
  member = await WorkingNode.join(server, 'north-member');
  await member.switchOff();
  await label('north-member', 'north');

  for (const [index, region] of ['north', 'south'].entries()) {
    const labels = { region };
    const fqdn = `proxy.${region}.example.com`;
    await Promise.all([label(`${region}-1`, region), label(`${region}-shell`, region)]);
    // One proxy is in its region by its node's label, and one by its own, on a node that the regions share.
    await admin.run('POST /proxies', { fqdn, node: `${region}-1`, cnames: [`alias.${region}.example.com`] });
    await admin.run('POST /proxies', {
      fqdn: `guest.${region}.example.com`,
      node: 'hub',
      labels,
      httpPort: 81 + index,
      httpsPort: 444 + index,
    });
    await admin.run('POST /proxies', { fqdn: `loose.${region}.example.com`, labels });
    const proxy = await BareProxy.enrol(await BareProxy.accessOf(server, `loose.${region}.example.com`));
    await proxy.post('/v1/proxy-check-in', { ...REPORT, parent: { reachable: false } });
    await admin.run('POST /clusters', { name: `${region}-swarm`, driver: 'swarm', initNode: `${region}-1` });
    await admin.ask('POST /invitations', { name: `${region}-shops`, labels });
    commands[region] = (
      await admin.run('POST /commands', { nodes: [`${region}-shell`], command: ['true'] })
    ).id;
  }
  commands['both'] = (
    await admin.run('POST /commands', { nodes: ['north-shell', 'south-shell'], command: ['true'] })
  ).id;
  // Each of these reaches both regions.
  await admin.ask('POST /purges', { all: true });
  await admin.run('POST /fleet/apply', {
    file: 'nodes: [{name: north-1, bandwidth: 2Mbit}, {name: south-1, bandwidth: 2Mbit}]',
  });
  await admin.run('POST /renewals', { wait: true });
  await admin.run('POST /upgrades', { all: true, dryRun: true });

  await admin.run('POST /clusters', { name: 'with-south', driver: 'swarm', initNode: 'south-shell' });
  await admin.ask('PUT /clusters/with-south/members/north-member', {});
  await eventually(async () => {
    expect((await admin.ask('GET /clusters')).text).toContain('north-member');
    const { text: events } = await admin.ask('GET /events');
    for (const region of ['north', 'south']) expect(events).toContain(`loose.${region}`);
  });
  const { body: all } = await admin.ask('GET /operations?limit=1000');
  theirOperations = all.filter((each) => OTHER.test(JSON.stringify(each))).map(({ id }) => id);
});
afterAll(async () => {
  echo.close();
  await Promise.all([...hosts.map((host) => host.switchOff()), ...shells.map((each) => each.end())]);
  await stopEverything();
});

describe('a token for region=north', () => {
  test('lists its own sites', async () => {
    const listed = async (path: string) => names((await north.ask(`GET ${path}`)).body);
    expect(await listed('/nodes')).toEqual(['north-1', 'north-member', 'north-shell']);
    expect(await listed('/proxies')).toEqual(
      ['guest', 'loose', 'proxy'].map((each) => `${each}.north.example.com`),
    );
    expect(await listed('/clusters')).toEqual(['north-swarm']);
    expect(await listed('/invitations')).toEqual(['north-shops']);
    expect((await north.ask('GET /systems')).body.total).toBe(7);
    expect(Object.values((await north.ask('GET /status')).body.counts).reduce((a, b) => a + b)).toBe(7);
    for (const path of ['/events', '/metrics', '/certificates', '/fleet', '/operations', '/audit'])
      expect((await north.ask(`GET ${path}`)).text).toContain('loose.north.example.com');
    expect((await north.ask('GET /savings')).body.savedBytes * 2).toBe(
      (await admin.ask('GET /savings')).body.savedBytes,
    );
  });

  test.each([
    ['node list', 'north-1'],
    ['proxy list', 'proxy.north'],
    ['cert list', 'proxy.north'],
    ['cluster list', 'north-swarm'],
  ])('runs "%s"', async (command, own) => {
    const listed = succeeded(await north.cli(...command.split(' ')));
    expect([listed.includes(own), OTHER.test(listed)]).toEqual([true, false]);
  });

  test('finds no name of the other region in any answer that it can read', async () => {
    const { body: operations } = await north.ask('GET /operations?limit=1000');
    const values = {
      'nodes/:name': ['north-1', 'north-member'],
      'proxies/:fqdn': ['guest.north.example.com'],
      'clusters/:name': ['north-swarm'],
      'commands/:id': Object.values(commands),
      'operations/:id': [...operations.map(({ id }) => id), ...theirOperations],
    };
    const filled = (route: string): string[] => {
      const [part] = /\w+\/:\w+/.exec(route) ?? [];
      if (!part) return [route];
      return (values[part] ?? ['x']).flatMap((value) => filled(route.replace(/:\w+/, value)));
    };
    const requests = (await routesOf(server)).filter((route) => route.startsWith('GET')).flatMap(filled);
    const leaks = await Promise.all(
      requests.map(async (request) => {
        const { text: answer } = await north.ask(request);
        return OTHER.test(answer) ? [`${request}: ${/.{0,80}south.{0,80}/i.exec(answer)[0]}`] : [];
      }),
    );
    expect(leaks.flat()).toEqual([]);
    expect(theirOperations.length).toBeGreaterThan(5);
  });

  test("is told the same of the other region's sites as of none, on every route that names one", async () => {
    const theirs = {
      nodes: 'south-1',
      members: 'south-1',
      proxies: 'proxy.south.example.com',
      clusters: 'south-swarm',
    };
    const bodies = { 'POST /clusters/:name/upgrade': { version: 'v1.33.0' } };
    const named = [...PERMISSIONS].filter(
      ([route, { reach }]) => reach === 'sites' && /^\w+ \/(nodes|proxies|clusters)\/:/.test(route),
    );
    expect(named.length).toBeGreaterThan(25);
    for (const [route] of named) {
      const request = route.replace(/(\w+)\/:\w+/g, (_, folder) => `${folder}/${theirs[folder] ?? '22'}`);
      const body = /^(GET|DELETE)/.test(route) ? undefined : (bodies[route] ?? {});
      const [real, absent] = [
        await north.ask(request, body),
        await north.ask(request.replaceAll('south', 'never'), body),
      ];
      expect([route, real.status, real.text]).toEqual([route, 404, absent.text.replaceAll('never', 'south')]);
    }
  });

  test.each([
    ['POST /purges', { fqdns: ['proxy.south.example.com'] }],
    ['POST /purges', { selector: 'region=south' }],
    ['POST /warmings', { fqdns: ['proxy.south.example.com'], repos: ['/repo'] }],
    ['POST /upgrades', { nodes: ['south-1'] }],
    ['POST /upgrades', { selector: 'region=south' }],
    ['POST /renewals', { name: 'south-1' }],
    ['POST /renewals', { name: 'proxy.south.example.com', role: 'proxy' }],
    ['POST /revocations', { name: 'south-1' }],
    ['POST /commands', { nodes: ['south-shell'], command: ['true'] }],
    ['POST /commands', { selector: 'region=south', command: ['true'] }],
    ['POST /proxies', { fqdn: 'new.north.example.com', node: 'south-1' }],
    ['PATCH /proxies/proxy.north.example.com', { node: 'south-1' }],
    ['POST /clusters', { name: 'new', driver: 'swarm', initNode: 'south-1' }],
    ['POST /nodes', { name: 'north-new', cluster: 'south-swarm' }],
    ['PUT /clusters/north-swarm/members/south-shell', {}],
    ['DELETE /invitations/south-shops', undefined],
    ['POST /fleet/plan', { file: 'proxies: [{fqdn: new.north.example.com, node: south-1}]' }],
    ['POST /fleet/apply', { file: 'nodes: [{name: north-1, cluster: south-swarm}]' }],
    ['POST /fleet/apply', { file: 'clusters: [{name: new, driver: swarm, initNode: south-1}]' }],
  ])('is told the same as of none by %s %j', async (request, body) => {
    const ofNone = JSON.parse(JSON.stringify([request, body]).replaceAll('south', 'never'));
    const [real, absent] = [
      await north.ask(request, body),
      await north.ask(ofNone[0], ofNone[1] ?? undefined),
    ];
    expect([400, 404]).toContain(real.status);
    expect(real.text).toBe(absent.text.replaceAll('never', 'south'));
  });

  test("cannot read or cancel the other region's operations and commands", async () => {
    for (const id of theirOperations)
      for (const request of [`GET /operations/${id}`, `POST /operations/${id}/cancel`])
        expect([request, (await north.ask(request)).status]).toEqual([request, 404]);
    const statuses = Object.values(commands).map(
      async (id) => (await north.ask(`GET /commands/${id}/line`)).status,
    );
    expect(await Promise.all(statuses)).toEqual([200, 404, 404]);
  });

  test.each([
    ['PATCH /nodes/north-1', { labels: { region: 'south' } }],
    ['PATCH /nodes/north-1', { labels: { REGION: null } }],
    ['PATCH /proxies/proxy.north.example.com', { labels: { region: 'south' } }],
    ['PATCH /proxies/proxy.north.example.com', { node: null }],
    ['PATCH /proxies/loose.north.example.com', { labels: { region: null } }],
    ['POST /proxies', { fqdn: 'new.north.example.com', labels: { region: 'south' } }],
    ['POST /fleet/apply', { file: 'nodes: [{name: north-1, labels: {region: south}}]' }],
    ['POST /fleet/apply', { file: 'fqdn,labels\nloose.north.example.com,region=south\n' }],
    ['POST /invitations', { name: 'new', labels: { region: 'south' } }],
  ])('cannot relabel its way out by %s %j', async (request, body) => {
    expect(await north.ask(request, body)).toMatchObject(refusal(403, 'labels:'));
  });

  test.each([
    ['POST /nodes', { name: 'south-1', replace: true }],
    ['POST /proxies', { fqdn: 'proxy.south.example.com', labels: { region: 'north' } }],
    ['POST /proxies', { fqdn: 'alias.south.example.com' }],
    ['PATCH /proxies/proxy.north.example.com', { cnames: ['alias.south.example.com'] }],
    ['PATCH /proxies/proxy.north.example.com', { cnames: ['up.example.com'] }],
    ['POST /clusters', { name: 'south-swarm', driver: 'swarm', initNode: 'north-1' }],
    ['POST /fleet/plan', { file: 'nodes: [{name: south-1, labels: {region: north}}]' }],
    ['POST /fleet/apply', { file: 'fqdn,labels\nloose.south.example.com,region=north\n' }],
  ])('cannot take a name, and learns only that it is taken, by %s %j', async (request, body) => {
    expect(await north.ask(request, body)).toMatchObject(
      refusal(409, /^(line \d: )?The name \S+ is taken. Choose another.$/),
    );
  });

  test("cannot put its proxy under the other region's, or on the node that they share", async () => {
    const change = (fields: object) => north.ask('PATCH /proxies/loose.north.example.com', fields);
    expect(await change({ server: 'proxy.south.example.com' })).toMatchObject(refusal(403, 'server:'));
    expect(await change({ node: 'hub' })).toMatchObject(refusal(400, 'node:'));
  });

  test('gets no root on its node in a cluster that spans regions, and cannot remove it', async () => {
    await admin.ask('PATCH /nodes/north-member', { access: 'on' });
    for (const [request, body] of [
      ['POST /nodes', { name: 'north-member', replace: true }],
      ['POST /nodes/north-member/token'],
      ['POST /commands', { nodes: ['north-member'], command: ['true'] }],
      ['PUT /clusters/north-swarm/members/north-member', {}],
      ['POST /revocations', { name: 'north-member' }],
      ['DELETE /nodes/north-member'],
      ['POST /fleet/apply', { file: 'nodes: [{name: north-1}, {name: north-shell}]', prune: true }],
    ] as const)
      expect([request, await north.ask(request, body)]).toMatchObject([
        request,
        refusal(403, 'has nodes outside region=north'),
      ]);
  });

  test('names no stored secret, has the server dial no engine, and starts no sweep', async () => {
    const engine = `ssh://127.0.0.1:${echo.address().port}`;
    expect(await north.ask('POST /nodes', { name: 'north-new', engine })).toMatchObject(
      refusal(403, 'engine:'),
    );
    const login = { httpProxy: 'http://u@squid.example.com:1', httpProxySecret: 'any' };
    expect(await north.ask('PATCH /nodes/north-1', login)).toMatchObject(refusal(403, 'stored secret'));
    expect(await north.ask('POST /invitations', { name: 'far', ...login })).toMatchObject(
      refusal(403, 'stored secret'),
    );
    const file = JSON.stringify({ proxies: [{ fqdn: 'loose.north.example.com', ...login }] });
    expect(await north.ask('POST /fleet/apply', { file })).toMatchObject(refusal(403, 'stored secret'));
    expect(await north.ask('POST /renewals', {})).toMatchObject(refusal(403, 'A sweep'));
  });

  test('means its own sites by "all"', async () => {
    const started = async (request: string, body: object) => {
      const { operation } = (await north.ask(request, body)).body;
      const [{ input }] = (await server.history(operation.id)).events.map(
        (each) => each.workflowExecutionStartedEventAttributes,
      );
      return JSON.parse(String(Buffer.from(input.payloads[0].data)));
    };
    const own = names((await north.ask('GET /proxies')).body);
    expect((await started('POST /purges', { all: true })).fqdns).toEqual(own);
    expect(
      (await started('POST /warmings', { selector: 'tier!=test', repos: ['/repo'], dryRun: true })).fqdns,
    ).toEqual(own);
    expect(await started('POST /upgrades', { all: true, dryRun: true })).toMatchObject({
      all: false,
      nodes: ['north-1', 'north-member', 'north-shell'],
    });
    const { result } = await north.run('POST /commands', { all: true, command: ['true'] });
    expect(result.nodes.map(({ node }) => node).sort()).toEqual(['north-1', 'north-member', 'north-shell']);
    expect(JSON.stringify(result)).not.toMatch(OTHER);
  });

  test("does not learn which of the other region's proxies holds a port", async () => {
    const node = hosts[2];
    await node.switchOff();
    node.steps.checkPorts = () => {
      throw ApplicationFailure.nonRetryable(
        'Port 82 on hub is in use by beachhead-proxy-guest.south.example.com. Free it.',
        'PortInUse',
      );
    };
    await node.switchOn();
    const failed = await north.run('PATCH /proxies/guest.north.example.com', { httpPort: 82 });
    expect(failed.error.message).toContain('Port 82 on hub is in use by (another site).');
    expect(JSON.stringify(failed)).not.toMatch(OTHER);
    expect((await server.operation(failed.id)).error.message).toMatch(OTHER);
  });

  test('adds sites that get its labels, and follows the removal of one to its end', async () => {
    expect((await north.ask('POST /nodes', { name: 'north-2' })).body).toMatchObject({
      labels: { region: 'north' },
    });
    expect(await north.run('POST /proxies', { fqdn: 'new.north.example.com' })).toMatchObject({
      result: { labels: { region: 'north' } },
    });
    expect(await north.run('DELETE /proxies/new.north.example.com')).toMatchObject({ state: 'done' });
  });

  test('exports a file that changes nothing, and applies one that adds and prunes only its own', async () => {
    const { file } = (await north.ask('GET /fleet')).body;
    expect((await north.ask('POST /fleet/plan', { file, prune: true })).body).toMatchObject({
      changes: [],
      unlisted: [],
    });

    const proxies = ['proxy', 'guest', 'fresh'].map((each) => ({ fqdn: `${each}.north.example.com` }));
    const { result } = await north.run('POST /fleet/apply', {
      file: JSON.stringify({ proxies }),
      prune: true,
    });
    expect(result.entries.map(({ action, name }) => `${action} ${name}`)).toEqual([
      'add fresh.north.example.com',
      'remove loose.north.example.com',
    ]);
    expect(names((await north.ask('GET /proxies')).body)).toEqual(names(proxies));
    expect(names((await admin.ask('GET /proxies')).body).filter((name) => OTHER.test(name))).toHaveLength(3);
  });
});

test("a region's spreadsheet adds its row's node to that region, and takes no other's", async () => {
  const apply = (node: string) =>
    north.ask('POST /fleet/apply', { file: `fqdn,node\nrow.north.example.com,${node}\n` });
  expect(await apply('south-1')).toMatchObject(refusal(400, 'line 2: node:'));
  expect((await apply('north-3')).body.unjoined).toEqual(['north-3']);
  await eventually(async () =>
    expect((await north.ask('GET /nodes/north-3')).body.labels).toEqual({ region: 'north' }),
  );
});

describe('an open tunnel', () => {
  async function open({ token }: TokenHolder) {
    const env = { ...isolatedEnvironment(server.data), BEACHHEAD_TOKEN: token };
    const child = spawn(
      process.execPath,
      [CLI, 'node', 'tunnel', 'north-shell', String(echo.address().port)],
      { env },
    );
    adopt(child);
    const ended = text(child.stderr);
    child.stdin.write('hello');
    expect(String(await Promise.race([once(child.stdout, 'data'), ended]))).toBe('hello');
    return { ended };
  }

  test('is cut when its token expires', async () => {
    const holder = await TokenHolder.of(server, { name: 'brief', ttl: '1h' });
    const { ended } = await open(holder);
    // The record is aged, since no lifetime is both short and sure to outlast the tunnel's opening.
    const file = join(server.data, 'store/api-tokens', sha256(holder.token));
    await writeAtomically(
      file,
      JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), expiresAt: new Date().toISOString() }),
    );
    expect(await ended).toContain('The tunnel was cut');
  });

  test('is cut when its node is given to another region', async () => {
    const { ended } = await open(north);
    await label('north-shell', 'east');
    expect(await ended).toContain('The tunnel was cut');
  });
});
