import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { freePort } from '../../adapters/system/ports';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { tarballOf } from '../support/site';
import { WorkingNode } from '../support/working-node';

const PASSWORD = 'p@ss/hush';
const PROXY = 'proxy.example.com';

/** An HTTP proxy that opens tunnels to one port of the loopback address, for one user. */
async function startHttpProxy(target: number) {
  const sockets = new Set();
  let failing = false;
  const server = createServer().on('connect', ({ headers, url }, client) => {
    sockets.add(client.on('error', () => undefined));
    // Only the HTTP client sends this header. It is refused at once to save time, and the SDK is left to hang.
    if (failing) return headers['proxy-connection'] && client.end('HTTP/1.1 503 Unavailable\r\n\r\n');
    if (headers['proxy-authorization'] !== `Basic ${btoa(`ann:${PASSWORD}`)}` || !url.endsWith(`:${target}`))
      return client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    const upstream = connect(target, '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    pipeline(client, upstream, client, () => undefined);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const fail = () => {
    failing = true;
    for (const socket of sockets) socket.destroy();
  };
  const stop = () => {
    server.close();
    fail();
  };
  return { place: `127.0.0.1:${server.address().port}`, fail, stop };
}

describe('a fleet', () => {
  let server: TestServer, on: WorkingNode, off: WorkingNode, port: number, next: number, httpProxy;
  const start = (advertise: string, ...flags: string[]) =>
    server.start('--gateway', `127.0.0.1:${port}`, '--advertise', advertise, ...flags);
  const addresses = async () => (await server.http('GET', '/addresses')).body;
  const uplinkOf = async ({ name }) =>
    (await addresses()).sites.find(({ site }) => site === `node/${name}`).uplink;
  const reports = (node, uplink) =>
    eventually(async () => expect(await uplinkOf(node)).toMatchObject(uplink));
  const takesSteps = ({ name }) =>
    eventually(async () =>
      expect((await server.json('cert', 'renew', name)).outcomes).toMatchObject([{ state: 'renewed' }]),
    );

  beforeAll(async () => {
    port = await freePort();
    httpProxy = await startHttpProxy(port);
    server = new TestServer({ parent: { server: 'parent.example.com' } });
    await start(`127.0.0.1:${port}`);
    [on, off] = await Promise.all(['on', 'off'].map((name) => WorkingNode.join(server, name)));
    await server.json('proxy', 'add', PROXY);
    await Promise.all([on, off].map((node) => reports(node, { address: `127.0.0.1:${port}` })));
    await Promise.all([on, off].map((node) => node.switchOff()));
    on.checkInEvery = off.checkInEvery = 200;
    await on.switchOn();
  });

  afterAll(async () => {
    await Promise.all([on, off].map((node) => node.switchOff()));
    httpProxy.stop();
    await stopEverything();
  });

  test("follows a rename, and takes no address that is dead or is the API's", async () => {
    const api = await freePort();
    next = await freePort();
    await server.stop();
    await start(`localhost:${next},localhost:${api},localhost:${port}`, '--listen', `127.0.0.1:${api}`);
    await reports(on, {
      address: `localhost:${port}`,
      proved: [`localhost:${port}`],
      failed: [{ address: `localhost:${next}` }, { address: `localhost:${api}` }],
    });
    expect((await on.held()).gateways).toEqual([`localhost:${port}`]);
  });

  test('needs the old name until a node that was off has come back under it', async () => {
    const former = /127.0.0.1\S* +former +/;
    expect(succeeded(await server.cli(['addresses'])).split(former)[1]).toMatch(/^1 +node\/off\n/);
    // A renewal must keep the old name too.
    await server.json('cert', 'renew', 'gateway');
    await off.switchOn();
    await reports(off, { address: `localhost:${port}` });
    expect(succeeded(await server.cli(['addresses'])).split(former)[1]).toMatch(/^0 +no site\n/);
  });

  test('has the new addresses put in its tarballs by a sweep, once', async () => {
    await server.json('cert', 'renew');
    await eventually(async () =>
      expect((await tarballOf(server, PROXY)).gateway.addresses).toContain(`localhost:${port}`),
    );
    expect(await server.json('cert', 'renew')).toMatchObject({ outcomes: [] });
  });

  test("keeps a node's old way when its new HTTP proxy fails the proof, and says so", async () => {
    await server.json('node', 'set', 'on', '--http-proxy', `ann:typo@${httpProxy.place}`);
    await reports(on, { httpProxyProblem: expect.stringContaining('407') });
    expect((await on.held()).httpProxy).toBeUndefined();
    await eventually(async () =>
      expect((await server.http('GET', '/nodes/on')).body.healthReason).toContain('failed its proof'),
    );
  });

  test('moves a node to an HTTP proxy that works, and stores its password sealed', async () => {
    expect(
      await server.json('node', 'set', 'on', '--http-proxy', `ann:${PASSWORD}@${httpProxy.place}`),
    ).toMatchObject({
      httpProxy: `http://ann@${httpProxy.place}`,
    });
    await reports(on, { httpProxy: `http://ann@${httpProxy.place}` });
    expect(await uplinkOf(on)).not.toHaveProperty('httpProxyProblem');
    await takesSteps(on);
    const files = server.storedFiles().filter((file) => !file.includes('.partial'));
    expect(files.filter((file) => file.includes('/secrets/stash-'))).toHaveLength(1);
    expect(files.filter((file) => /hush|typo/.test(readFileSync(file, 'latin1')))).toEqual([]);
    expect((await server.json('node', 'token', 'on')).joinCommand).toContain(httpProxy.place);
  });

  test('has the node fall back when that HTTP proxy hangs, until it is taken away', async () => {
    httpProxy.fail();
    await reports(on, { httpProxyProblem: expect.stringContaining('503') });
    expect(await server.json('node', 'set', 'on', '--unset', 'http-proxy')).toMatchObject({
      httpProxy: null,
    });
    await eventually(async () => expect((await on.held()).wanted.httpProxy).toBeNull());
  });

  test.each([
    ['of another scheme', { httpProxy: 'https://squid.test' }, 'httpProxy: '],
    ['with only a secret', { httpProxySecret: 'lost' }, 'needs an httpProxy with a user name'],
    [
      'with a missing secret',
      { httpProxy: 'ann@squid.test:3128', httpProxySecret: 'lost' },
      'no secret named lost',
    ],
  ])('refuses an HTTP proxy %s', async (_, body, message) => {
    expect(await server.http('PATCH', '/nodes/on', body)).toMatchObject({
      status: 400,
      body: { error: { message: expect.stringContaining(message) } },
    });
  });

  test('finds the server at an address that was advertised before it answered', async () => {
    await server.stop();
    port = next;
    await start(`localhost:${next}`);
    await reports(on, { address: `localhost:${next}` });
  });
});
