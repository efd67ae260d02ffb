import { once } from 'node:events';
import { rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { tryPort } from '../../adapters/system/ports';
import { runProgram } from '../../adapters/system/programs';
import { splitHostPort } from '../../model/values/addresses';
import { proxyView } from '../../model/views';
import { eventually } from '../support/conditions';
import { temporalOf } from '../support/embedded-temporal';
import { beachhead, stopEverything, TestServer } from '../support/server';
import { outcomeOf, scratch } from '../support/shell';
import { BareNode } from '../support/site';

afterEach(stopEverything);

const onboard = (server: TestServer, fqdn: string) =>
  server.json('proxy', 'add', fqdn, '--server', 'parent.example.com');

function portIsFreed(address: string) {
  const { host, port } = splitHostPort(address);
  return eventually(async () => expect(await tryPort(host, port)).toBe(port));
}

test('a first start founds a fleet, and later starts keep it', async () => {
  const server = await new TestServer().start();
  const { info } = server.local;
  expect(info).toMatchObject({ firstStart: true, api: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+$/) });
  const headers = { authorization: `Bearer ${server.apiToken}` };
  expect(await (await fetch(info.temporalUi!, { headers })).text()).toContain('__sveltekit');
  for (const file of ['master.key', 'api-token'])
    expect(statSync(join(server.data, file)).mode & 0o777).toBe(0o600);

  const fingerprints = await server.json('cert', 'fingerprint');
  expect(fingerprints.fleet).not.toBe(fingerprints.serving);
  expect((await fetch(`${info.api}/healthz`)).status).toBe(200);
  expect((await fetch(`${info.api}/api/v1/nodes`)).status).toBe(401);
  expect(
    (await fetch(`${info.api}/api/v1/nodes`, { headers: { authorization: 'Bearer wrong' } })).status,
  ).toBe(401);
  const { paths } = await (await fetch(`${info.api}/api/v1/openapi.json`)).json();
  expect(paths['/api/v1/proxies'].post.requestBody.content['application/json'].schema.required).toEqual([
    'fqdn',
  ]);

  const proxy = await onboard(server, 'kept.example.com');
  const { joinCommand } = await server.invite('kept');
  await expect(new TestServer({}, server.data).start()).rejects.toThrow(
    `Another server is using ${server.data}`,
  );
  expect(await server.stop()).toBe('exit status 0');
  await portIsFreed(info.temporal);

  await server.start('--gateway', info.gateway[0]);
  expect(server.local.info.firstStart).toBe(false);
  expect(await server.json('cert', 'fingerprint')).toEqual(fingerprints);
  expect(proxy).toMatchObject(proxyView.parse(await server.json('proxy', 'show', 'kept.example.com')));
  expect((await server.json('node', 'token', 'kept')).joinCommand).toBe(joinCommand);
  await server.stop();

  const masterKey = join(server.data, 'master.key');
  writeFileSync(masterKey, 'ab'.repeat(32));
  await expect(server.start()).rejects.toThrow('sealed under another master key');
  rmSync(masterKey);
  await expect(server.start()).rejects.toThrow(`holds a fleet, but ${masterKey} is missing`);
  rmSync(join(server.data, 'store'), { recursive: true });
  await expect(server.start()).rejects.toThrow('belongs to a fleet, but');
});

test('a Temporal that dies is restarted, and one whose server dies goes with it', async () => {
  const server = await new TestServer().start();
  const pid = await temporalOf(server);
  process.kill(pid, 'SIGKILL');
  await eventually(() => onboard(server, 'after.example.com'));
  expect(await temporalOf(server)).not.toBe(pid);

  const relayOf = () =>
    runProgram(['pgrep', '-f', `^[^ ]*node .*socket-relay.js ${server.data}`]).then(Number);
  process.kill(await relayOf(), 'SIGKILL');
  await eventually(() => server.json('operation', 'list'));

  await server.stop('SIGKILL');
  await eventually(async () => expect((await outcomeOf(['pgrep', '-f', server.data])).stdout).toBe(''));
  await server.start();
  expect(await server.json('proxy', 'list')).toMatchObject([{ fqdn: 'after.example.com', state: 'ready' }]);
});

test("SIGTERM lets a request finish, and does not wait for a node's open poll", async () => {
  const server = await new TestServer().start();
  const node = await BareNode.join(server, 'polling');
  const status = server.http('GET', '/nodes/polling/status');
  const task = await node.take('describeHost');
  const poll = node.poll().catch(({ code }) => code);

  const stopped = server.stop();
  await eventually(() => expect(server.file('server.log')).toContain('Draining'));
  await node.complete(task, { hostname: 'h', version: '1', engine: '2', containers: [], images: [] });
  expect(await status).toMatchObject({ status: 200, body: { host: { hostname: 'h' } } });
  expect(await stopped).toBe('exit status 0');
  expect([1, 14]).toContain(await poll);
  await node.connection.close();
});

test('off loopback, the API uses TLS from the fleet CA', async () => {
  const server = await new TestServer().start('--listen', '0.0.0.0:0', '--advertise', 'hub.example.com:7443');
  const { port, origin } = new URL(server.apiUrl);
  expect(origin).toBe(`https://hub.example.com:${port}`);
  await expect(fetch(`http://127.0.0.1:${port}/healthz`)).rejects.toThrow();

  const caFile = join(scratch(), 'fleet.crt');
  writeFileSync(caFile, (await server.cli(['cert', 'root', 'fleet'])).stdout);
  const remote = { BEACHHEAD_URL: `https://127.0.0.1:${port}/`, BEACHHEAD_TOKEN: server.apiToken };
  expect(await beachhead(['node', 'list'], remote)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Set BEACHHEAD_CA'),
  });
  expect(await beachhead(['node', 'list', '--json'], { ...remote, BEACHHEAD_CA: caFile })).toMatchObject({
    status: 0,
    stdout: '[]\n',
  });
});

test('a port in use is named before anything is made', async () => {
  const taken = createServer().listen(0, '127.0.0.1');
  await once(taken, 'listening');
  const address = `127.0.0.1:${taken.address().port}`;
  const server = new TestServer();
  await expect(server.start('--gateway', address)).rejects.toThrow(
    `${address} is in use. Stop what has it, or choose another with --gateway.`,
  );
  expect(() => server.file('master.key')).toThrow();
  taken.close();
});

test('servers that start at the same moment each get a Temporal of their own', async () => {
  const servers = await Promise.all([1, 2, 3].map(() => new TestServer().start()));
  expect(new Set(servers.map(({ temporalAddress }) => temporalAddress)).size).toBe(3);
  expect(new Set(servers.map(({ local }) => local.info.temporalUi)).size).toBe(3);
  for (const server of servers)
    expect(await onboard(server, 'own.example.com')).toMatchObject({ changed: true });
});
