import { spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { buffer, text } from 'node:stream/consumers';
import { agentFor, withGateway } from '../../adapters/gateway/client';
import { CLI, DIST } from '../../adapters/system/installation';
import { freePort } from '../../adapters/system/ports';
import { splice } from '../../adapters/system/sockets';
import { dialTunnel } from '../../adapters/system/upgraded-connection';
import { pause } from '../../adapters/system/waiting';
import { NO_ACCESS_FILE } from '../../model/nodes/access';
import { splitHostPort } from '../../model/values/addresses';
import { isolatedEnvironment } from '../../scripts/src/local-server';
import { accessibleNode } from '../support/accessible-node';
import { describeWithS3, eventually } from '../support/conditions';
import { adopt, startS3, stopEverything, TestServer } from '../support/server';
import { outcomeOf, scratch, succeeded } from '../support/shell';

afterAll(stopEverything);

const digestOf = (bytes) => createHash('sha256').update(bytes).digest('hex');

async function portOf(service, host = '127.0.0.1') {
  service.on('connection', (socket) => socket.on('error', () => undefined));
  await once(service.listen(0, host).unref(), 'listening');
  return String(service.address().port);
}

const serve = (handle) => portOf(createServer({ allowHalfOpen: true }, handle));
const echo = () => serve((socket) => socket.pipe(socket));

function tunnel(server: TestServer, words: string[], token?: string) {
  const env = { ...isolatedEnvironment(server.data), ...(token && { BEACHHEAD_TOKEN: token }) };
  const child = spawn(process.execPath, [CLI, 'node', 'tunnel', ...words], { env });
  adopt(child);
  child.stdin.on('error', () => undefined);
  const ended = Promise.all([once(child, 'exit'), text(child.stderr)]);
  return Object.assign(child, { outcome: ended.then(([[status], stderr]) => ({ status, stderr })) });
}

async function echoing(server: TestServer, node: string, token?: string) {
  const child = tunnel(server, [node, await echo()], token);
  child.stdin.write('hello');
  expect(String(await once(child.stdout, 'data'))).toBe('hello');
  return child;
}

async function listening(server: TestServer, port: string, place = '127.0.0.1:0', token?: string) {
  const child = tunnel(server, ['n1', port, '--listen', place], token);
  const [line] = await once(createInterface(child.stdout), 'line');
  const [address] = line.split(' ');
  return Object.assign(child, { address, port: Number(address.split(':')[1]) });
}

const CUT = { status: 1, stderr: expect.stringContaining('The tunnel was cut') };

describe('a tunnel', () => {
  let server: TestServer, node;
  const refusal = async (...words) => (await server.cli(['node', 'tunnel', ...words])).stderr;
  const newToken = async (name, role = 'admin') =>
    (await server.http('POST', '/tokens', { name, role })).body.token;

  beforeAll(async () => {
    server = await new TestServer().start();
    node = await accessibleNode(server, 'n1');
  });
  afterAll(() => node.end());

  test('carries any bytes both ways, and is in the audit trail', async () => {
    const [port, sent] = [await echo(), randomBytes(8 << 20)];
    const child = tunnel(server, ['n1', port]);
    child.stdin.end(sent);
    expect(digestOf(await buffer(child.stdout))).toBe(digestOf(sent));
    expect(await child.outcome).toEqual({ status: 0, stderr: '' });
    expect((await server.http('GET', '/audit?limit=1')).body).toMatchObject([
      { token: 'local', request: `GET /api/v1/nodes/n1/tunnels/${port}`, status: 101 },
    ]);
  });

  test('passes the end of each direction on, and keeps the other open', async () => {
    const counter = await serve(async (socket) => {
      let bytes = 0;
      socket.on('data', (data) => (bytes += data.length)).on('end', () => socket.end(`${bytes} bytes`));
    });
    expect(succeeded(await server.cli(['node', 'tunnel', 'n1', counter], 'four'))).toBe('4 bytes');

    let heard;
    const child = tunnel(server, ['n1', await serve((socket) => (heard = text(socket.end('first'))))]);
    expect(await text(child.stdout)).toBe('first');
    child.stdin.end('afterwards');
    expect(await heard).toBe('afterwards');
    expect(await child.outcome).toEqual({ status: 0, stderr: '' });
  });

  test('holds back a sender while nobody reads, and then delivers all', async () => {
    const [piece, pieces] = [Buffer.alloc(1 << 20), 256];
    let written = 0;
    const flood = await serve(async (socket) => {
      for (; written < pieces; written++) if (!socket.write(piece)) await once(socket, 'drain');
      socket.end();
    });
    const child = tunnel(server, ['n1', flood]);
    child.stdin.end();
    await eventually(async () => {
      const before = written;
      await pause(500);
      expect([written > 0, written]).toEqual([true, before]);
    });
    // What has been written fits in the kernel's buffers along the way.
    expect(written).toBeLessThan(pieces / 2);
    let received = 0;
    for await (const data of child.stdout) received += data.length;
    expect([received, (await child.outcome).status]).toEqual([pieces * piece.length, 0]);
  });

  test('writes only text to a terminal, and ends there when the service does', async () => {
    const port = await serve((socket) => socket.resume().end('one\x1b[2Jtwo'));
    const line = `${process.execPath} ${CLI} node tunnel n1 ${port}`;
    const terminal = spawn('script', ['-qec', line, '/dev/null'], { env: isolatedEnvironment(server.data) });
    adopt(terminal);
    expect(await Promise.all([text(terminal.stdout), once(terminal, 'exit')])).toEqual([
      'one[2Jtwo',
      [0, null],
    ]);
  });

  test('says what is wrong', async () => {
    const closed = String(await freePort());
    expect(await refusal('n1', closed)).toContain(`Nothing listens on port ${closed} of n1's loopback`);
    expect(await refusal('n1', 'example.com:22')).toContain('must be a port from 1 to 65535, or docker');
    expect(await refusal('n9', closed)).toContain('There is no node named n9');
    expect(await refusal('n1', closed, '--listen', '0.0.0.0:2222')).toContain('listen: must be on loopback');
    expect((await server.http('GET', `/nodes/n1/tunnels/${closed}`)).body.error.message).toContain(
      'Upgrade: must be beachhead-tunnel',
    );
  });

  test("needs an admin's token, and a refusal is in the audit trail", async () => {
    const child = tunnel(server, ['n1', await echo()], await newToken('viewer', 'read-only'));
    expect((await child.outcome).stderr).toContain('The token viewer is read-only');
    expect((await server.http('GET', '/audit?limit=1')).body).toMatchObject([
      { token: 'viewer', status: 403 },
    ]);
  });

  test('leaves the API working for a client that offers to upgrade to HTTP/2', async () => {
    const headers = [
      '-H',
      `authorization: Bearer ${server.apiToken}`,
      '-H',
      'content-type: application/json',
    ];
    const words = [
      'curl',
      '-sS',
      '--http2',
      ...headers,
      '-d',
      '{"name":"h2c"}',
      `${server.apiUrl}/api/v1/tokens`,
    ];
    expect(JSON.parse(succeeded(await outcomeOf(words)))).toMatchObject({ name: 'h2c' });
  });

  test('listens for more connections at once than a node may have at the gateway', async () => {
    const listener = await listening(server, await echo());
    const clients = Array.from({ length: 48 }, () => connect(listener.port, '127.0.0.1'));
    for (const round of ['a', 'b']) {
      const answers = clients.map((client, index) => (client.write(round + index), once(client, 'data')));
      expect((await Promise.all(answers)).map(String)).toEqual(clients.map((_, index) => round + index));
    }
    for (const client of clients) client.destroy();
    listener.kill('SIGINT');
    expect(await listener.outcome).toEqual({ status: 0, stderr: '' });
  });

  test("listens for the operator's tools, and not for web pages or other users", async () => {
    const seen = [];
    const web = createHttpServer((request, response) => (seen.push(request.url), response.end('ok')));
    const listener = await listening(server, await portOf(web));
    const get = (path, ...words) => ['curl', '-sS', ...words, `http://${listener.address}${path}`];
    expect(succeeded(await outcomeOf(get('/tool')))).toBe('ok');
    const refused = [
      get('/page', '-H', 'Origin: https://example.com'),
      get('/rebound', '-H', 'Host: example.com'),
    ];
    if (process.getuid() === 0) refused.push(['setpriv', '--reuid=65534', ...get('/other-user')]);
    for (const words of refused) expect((await outcomeOf(words)).status).not.toBe(0);
    expect(seen).toEqual(['/tool']);
    listener.kill();
    const { stderr } = await listener.outcome;
    expect(stderr.match(/^Refused a/gm)).toHaveLength(refused.length);
  });

  test('listens on a private Unix socket, until its token is revoked', async () => {
    const path = join(scratch(), 'socket');
    const listener = await listening(server, await echo(), path, await newToken('bob'));
    expect(statSync(path).mode & 0o777).toBe(0o600);
    expect(await text(connect(path).end('hello'))).toBe('hello');
    await server.http('DELETE', '/tokens/bob');
    connect(path).on('error', () => undefined);
    expect(await listener.outcome).toMatchObject({ status: 1, stderr: expect.stringContaining('API token') });
  });

  test('ends when its token is revoked, and another goes on', async () => {
    const [doomed, other] = [
      await echoing(server, 'n1', await newToken('alice')),
      await echoing(server, 'n1'),
    ];
    await server.http('DELETE', '/tokens/alice');
    expect(await doomed.outcome).toEqual(CUT);
    other.stdin.end();
    other.stdout.resume();
    expect(await other.outcome).toMatchObject({ status: 0 });
  });

  test('ends when access is turned off, and none opens until it is on again', async () => {
    const child = await echoing(server, 'n1');
    expect(await server.json('node', 'set', 'n1', '--access', 'off')).toMatchObject({ access: 'off' });
    expect(await child.outcome).toEqual(CUT);
    expect((await server.http('GET', '/audit?limit=1')).body).toMatchObject([
      { changes: [{ field: 'access', before: 'on', after: 'off' }] },
    ]);
    expect(await refusal('n1', await echo())).toContain('Run "beachhead node set n1 --access on"');
    await server.json('node', 'set', 'n1', '--access', 'on');
    expect(await server.json('node', 'set', 'n1', '--label', 'a=b')).toMatchObject({ access: 'on' });
  });

  test('is refused by the node itself if its host refuses, whatever the server has on record', async () => {
    const marker = join(node.volume.directory, NO_ACCESS_FILE);
    writeFileSync(marker, '');
    expect(await refusal('n1', await echo())).toContain('The host of n1 has refused commands and tunnels');
    await node.checkIn();
    expect((await server.http('GET', '/nodes/n1')).body).toMatchObject({
      access: 'on',
      hostRefusesAccess: true,
    });
    rmSync(marker);
    await node.checkIn();
  });

  test('to a worker that is too old says so', async () => {
    await node.gateway.send('/v1/check-in', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ version: '0.1.0', proxies: [] }),
    });
    expect(await refusal('n1', await echo())).toContain(
      'The worker of n1 is too old for commands and tunnels',
    );
    await node.checkIn();
  });

  test("cannot be taken by another node, and a node cannot make a server's calls", async () => {
    const other = await accessibleNode(server, 'n2');
    const { onTunnel } = node;
    const ordered = new Promise((resolve) => (node.onTunnel = resolve));
    const opening = echoing(server, 'n1');
    const [id, held] = [await ordered, await other.held()];
    const origin = `https://${held.gateways[0]}`;
    for (const path of [`/v1/tunnels/${id}`, `/v1/peers/tunnels/${id}?name=n1&incarnation=00000000`])
      await expect(dialTunnel(agentFor(held), { origin, path })).rejects.toThrow('bad upgrade');
    await expect(
      withGateway(held.gateways, held, (gateway) => gateway.send('/v1/peers/tunnels', { method: 'POST' })),
    ).rejects.toMatchObject({ code: 'Unauthorized' });
    // The order is repeated, as it would be for one that was lost.
    node.onTunnel = onTunnel;
    (await opening).kill();

    const child = await echoing(server, 'n2');
    await server.json('cert', 'revoke', 'n2');
    expect(await child.outcome).toEqual(CUT);
    expect(await refusal('n2', await echo())).toContain('n2 is revoked');
    await other.end();
  });

  test('in the background goes over to the next node when one fails, and ends with its folder', async () => {
    const directory = scratch();
    const plan = { nodes: ['n2', 'n1'], port: Number(await echo()), directory, expiresAt: '2999-01-01' };
    const script = `require('${join(DIST, 'cli/background-tunnel.js')}').startTunnel(${JSON.stringify(plan)})`;
    writeFileSync(join(directory, 'start.js'), `${script}.then(({ address }) => console.log(address))`);
    const env = isolatedEnvironment(server.data);
    const address = succeeded(await outcomeOf([process.execPath, join(directory, 'start.js')], { env }));
    const say = () => text(connect(splitHostPort(address.trim())).end('hello'));
    try {
      expect(await say()).toBe('hello');
    } finally {
      rmSync(directory, { recursive: true });
    }
    await eventually(() => expect(say()).rejects.toThrow('ECONNREFUSED'));
  });

  // tinyproxy is installed with the lab's programs.
  (process.env.TEST_WITHOUT_LAB ? test.skip : test)("goes through a node's HTTP proxy", async () => {
    const [port, settings] = [await freePort(), join(scratch(), 'tinyproxy.conf')];
    writeFileSync(settings, `Port ${port}\nListen 127.0.0.1\nBasicAuth shop secret\n`);
    adopt(spawn('tinyproxy', ['-d', '-c', settings], { stdio: 'ignore' }));
    await eventually(async () => {
      const probe = connect(port, '127.0.0.1');
      await once(probe, 'connect').finally(() => probe.destroy());
    });
    const { onTunnel } = node;
    const route = { ...node.gateway.route, httpProxy: `http://shop:secret@127.0.0.1:${port}` };
    node.onTunnel = (id, target) => onTunnel(id, target, { addresses: node.gateway.addresses, route });
    expect(succeeded(await server.cli(['node', 'tunnel', 'n1', await echo()], 'hello'))).toBe('hello');
    node.onTunnel = onTunnel;
  });

  test('does not keep a server from stopping', async () => {
    const child = await echoing(server, 'n1');
    expect(await server.stop()).toBe('exit status 0');
    expect(await child.outcome).toEqual(CUT);
  });
});

describeWithS3('with two servers', () => {
  test('a tunnel opens whichever has the operator, the standby connection and the new connection', async () => {
    const owner = await new TestServer().start();
    succeeded(await owner.temporalCli(['operator', 'namespace', 'create', '-n', 'pair']));
    const ports = [await freePort(), await freePort()];
    let chosen = ports[0];
    const balancer = await serve((socket) => splice(socket, connect(chosen, '127.0.0.1')));
    const settings = {
      s3: { ...(await startS3()), prefix: 'pair' },
      advertise: [`127.0.0.1:${balancer}`],
      temporal: { address: owner.temporalAddress, namespace: 'pair' },
    };
    const [near, far] = [new TestServer(settings), new TestServer(settings)];
    await near.start('--gateway', `127.0.0.1:${ports[0]}`);
    copyFileSync(join(near.data, 'master.key'), join(far.data, 'master.key'));
    // On this address the API has TLS.
    await far.start('--gateway', `127.0.0.1:${ports[1]}`, '--listen', '0.0.0.0:0');
    const node = await accessibleNode(near, 'n1');
    try {
      const port = await echo();
      for (chosen of ports)
        for (const server of [near, far])
          expect(succeeded(await server.cli(['node', 'tunnel', 'n1', port], 'hello'))).toBe('hello');
      expect((await near.cli(['node', 'tunnel', 'n1', String(await freePort())])).stderr).toContain(
        'Nothing listens',
      );

      const child = await echoing(near, 'n1');
      await far.json('node', 'set', 'n1', '--access', 'off');
      expect(await child.outcome).toEqual(CUT);
    } finally {
      await node.end();
    }
  });
});
