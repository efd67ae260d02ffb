import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { unpackTarball } from '../../adapters/formats/archive';
import { withGateway } from '../../adapters/gateway/client';
import { upload } from '../../adapters/gateway/sealed-transfers';
import { ROOT } from '../../adapters/system/installation';
import { runProgram } from '../../adapters/system/programs';
import { promtoolProgram } from '../../scripts/src/tools';
import { describeWithLab, eventually } from '../support/conditions';
import { beachhead, stopEverything, TestServer } from '../support/server';
import { outcomeOf, scratch } from '../support/shell';
import { BareProxy, REPORT } from '../support/site';
import { WorkingNode } from '../support/working-node';

const FQDN = 'proxy.example.com';
let server: TestServer, node: WorkingNode;

beforeAll(async () => {
  server = await new TestServer({ parent: { server: 'up.example.com' } }).start();
  await server.json('proxy', 'add', FQDN);
  node = await WorkingNode.join(server, 'n1', undefined, {
    describeHost: () => ({ hostname: 'h', version: '1', engine: '2', containers: [], images: [] }),
    uploadLogs: async ({ slot }) => {
      const identity = await node.held();
      await withGateway(identity.gateways, identity, (gateway) =>
        upload(gateway, slot, Buffer.from('dialled http://u:hush@squid\n')),
      );
    },
  });
});
afterAll(async () => {
  await node?.switchOff();
  await stopEverything();
});

describe('API tokens', () => {
  const as = (token, ...words) =>
    beachhead([...words, '--json'], { BEACHHEAD_URL: server.apiUrl, BEACHHEAD_TOKEN: token });

  test('that are read-only get no change and no secret from any route', async () => {
    const { token } = await server.json('token', 'create', 'viewer', '--read-only');
    const { paths } = await (await fetch(`${server.apiUrl}/api/v1/openapi.json`)).json();
    const [open, refused] = [[], []];
    for (const [path, methods] of Object.entries(paths)) {
      for (const method of Object.keys(methods).map((each) => each.toUpperCase())) {
        const { status } = await fetch(server.apiUrl + path.replace(/{\w+}/g, 'x'), {
          method,
          headers: { authorization: `Bearer ${token}` },
        });
        (status === 403 ? refused : open).push(`${method} ${path.replace('/api/v1', '')}`);
      }
    }
    expect(open.filter((route) => !route.startsWith('GET'))).toEqual(['POST /fleet/plan']);
    expect(refused.filter((route) => route.startsWith('GET'))).toEqual([
      'GET /commands/{id}/line',
      'GET /commands/{id}/nodes/{name}',
      'GET /nodes/{name}/tunnels/{port}',
      'GET /proxies/{fqdn}/config',
      'GET /boot-files/{digest}',
    ]);
    expect(JSON.parse((await as(token, 'proxy', 'list')).stdout)).toMatchObject([{ fqdn: FQDN }]);
  });

  test('have names, are kept only as digests, and end when they are revoked', async () => {
    const { token } = await server.json('token', 'create', 'Robot');
    expect((await server.cli(['token', 'create', 'robot'])).status).toBe(2);
    expect(await server.json('token', 'list')).toMatchObject([
      { name: 'local', role: 'admin' },
      { name: 'robot', role: 'admin' },
      { role: 'read-only' },
    ]);
    expect((await as(token, 'proxy', 'set', FQDN, '--http-proxy', 'http://u:hush@squid:3128')).status).toBe(
      0,
    );
    await server.json('token', 'revoke', 'robot');
    expect(JSON.parse((await as(token, 'proxy', 'list')).stdout).error.code).toBe('Unauthorized');
    expect(await outcomeOf(['grep', '-rlE', `${token}|hush`, join(server.data, 'store')])).toMatchObject({
      status: 1,
      stdout: '',
    });
  });

  test('leave a trail of who did what, and of what was refused', async () => {
    const trail = await server.json('audit', '--limit', '1000');
    expect(trail.slice(0, 2)).toMatchObject([
      { token: 'local', request: 'DELETE /api/v1/tokens/robot', status: 200 },
      {
        token: 'robot',
        action: 'Change a proxy',
        address: '127.0.0.1',
        status: 202,
        operation: expect.stringMatching(/^updateProxy-/),
      },
    ]);
    expect(trail).toContainEqual(
      expect.objectContaining({ token: 'viewer', action: 'Remove a proxy', status: 403 }),
    );
    expect(trail.at(-1)).toMatchObject({ action: 'Onboard a proxy', subject: FQDN });
  });
});

test("a support bundle has a node's status, operations and log, with secrets removed", async () => {
  const { file } = await server.json('node', 'support', 'n1', '-o', join(scratch(), 'bundle.tar.gz'));
  const files = Object.fromEntries(
    (await unpackTarball(readFileSync(file))).map(({ name, content }) => [name, String(content)]),
  );
  expect(files['n1/worker.log']).toBe('dialled http://[removed]@squid\n');
  expect(
    ['node', 'operations', 'certificates'].map((name) => JSON.parse(files[`n1/${name}.json`])),
  ).toMatchObject([
    { state: 'ready', host: { engine: '2' } },
    [{ type: 'join', state: 'done' }],
    [{ role: 'node' }],
  ]);
});

// promtool comes with the lab's programs.
describeWithLab('metrics', () => {
  test('cover the server and its proxies, and every example alert reads one that there is', async () => {
    await (await BareProxy.enrol(await BareProxy.accessOf(server, FQDN))).post('/v1/proxy-check-in', REPORT);
    const text = await server.metrics();
    for (const line of [
      `beachhead_proxy_hits_total{name="${FQDN}"} 30`,
      'beachhead_temporal_up 1',
      'beachhead_backup_timestamp_seconds 0',
    ])
      expect(text.split('\n')).toContain(line);
    expect(text).not.toMatch(/^beachhead_cluster_/m);
    expect(text).toMatch(/^process_resident_memory_bytes \d+$/m);

    const rules = join(ROOT, 'infra/alerts.yaml');
    const read = parse(readFileSync(rules, 'utf8')).groups[0].rules.flatMap(
      ({ expr }) => expr.match(/beachhead_\w+/g) ?? [],
    );
    expect([read.length, read.filter((name) => !text.includes(`# TYPE ${name} `))]).toEqual([8, []]);
    expect(await runProgram([await promtoolProgram(), 'check', 'rules', rules])).toContain('8 rules found');
  });
});

describe('doctor', () => {
  const examine = async () => {
    const { status, stdout } = await server.cli(['doctor', '--json']);
    return {
      status,
      ...Object.fromEntries(
        JSON.parse(stdout).map(({ check, state, message }) => [check, `${state}: ${message}`]),
      ),
    };
  };
  const like = (patterns) =>
    Object.fromEntries(
      Object.entries(patterns).map(([name, pattern]) => [name, expect.stringMatching(pattern)]),
    );

  test('passes a sound server, and warns until it has a backup', async () => {
    expect(await examine()).toEqual({
      status: 0,
      ...like({
        temporal: /^ok/,
        store: /^ok/,
        gateway: /^ok/,
        health: /^(ok|warning)/,
        records: /^ok/,
        damage: /^ok/,
        engines: /^ok/,
        clocks: /^ok/,
        size: /^ok: 2 /,
        backup: /^warning: None/,
      }),
    });
    await server.json('server', 'backup', join(scratch(), 'backup'), '--unencrypted');
    expect((await examine()).backup).toMatch(/^ok/);
    await server.keepHistory('probe', await server.lastOf('probe'));
  });

  test('names a node whose clock is wrong', async () => {
    await node.switchOff();
    node.news = { time: Date.now() + 3_600_000 };
    await node.switchOn();
    expect(await examine()).toMatchObject({ status: 1, ...like({ clocks: /^failed: .* n1 is .* ahead/ }) });
  });

  test('names an address at which no gateway answers, and a server that does not', async () => {
    await server.stop();
    expect(await examine()).toEqual({ status: 1, ...like({ server: /^failed: Cannot reach the server/ }) });
    await server.start('--advertise', '127.0.0.1:1');
    expect(await examine()).toMatchObject({
      status: 1,
      ...like({ gateway: /^failed: .*ECONNREFUSED.*Sites dial 127.0.0.1:1/ }),
    });
  });
});

test('a damaged record is at the top of the systems list, and hides no other', async () => {
  writeFileSync(join(server.data, 'store/proxies/torn.example.com'), '{');
  await eventually(async () =>
    expect((await server.http('GET', '/systems')).body).toMatchObject({
      total: 3,
      systems: [{ name: 'torn.example.com', state: 'unreadable' }, {}, {}],
    }),
  );
});
