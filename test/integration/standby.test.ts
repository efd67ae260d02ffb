import { once } from 'node:events';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { freePort } from '../../adapters/system/ports';
import { describeWithS3, eventually } from '../support/conditions';
import { startS3, stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { WorkingNode } from '../support/working-node';

const HOST = { hostname: 'h', version: '1', engine: '2', containers: [], images: [] };

afterAll(stopEverything);

/** A site's link, which can be cut. */
async function linkTo(port: number) {
  const link = { sockets: new Set(), isCut: false, address: '' };
  const server = createServer((socket) => {
    if (link.isCut) return void socket.destroy();
    const far = connect(port, '127.0.0.1');
    link.sockets.add(socket);
    for (const end of [socket, far])
      end
        .on('error', () => undefined)
        .on('close', () => [socket, far].map((each) => link.sockets.delete(each.destroy())));
    // Only the SDK offers HTTP/2.
    socket.once('data', (hello) => (socket.polls = hello.includes('\x02h2')));
    socket.pipe(far).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  link.address = `127.0.0.1:${server.address().port}`;
  return link;
}

async function lightSleeper(server: TestServer, name: string) {
  const node = await WorkingNode.join(server, name, undefined, { describeHost: () => HOST });
  await node.switchOff();
  Object.assign(node, { awakeFor: 1000, checkInEvery: 200 });
  await node.switchOn();
  return node;
}

const fallsAsleep = (link) =>
  eventually(() => expect(new Set([...link.sockets].map(({ polls }) => polls))).toEqual(new Set([false])));

describe('an idle node', () => {
  let server: TestServer, node: WorkingNode, link, port: number;
  const stored = () => JSON.parse(readFileSync(join(server.data, 'store/contacts/node/n1'), 'utf8'));
  const start = () => server.start('--gateway', `127.0.0.1:${port}`);

  beforeAll(async () => {
    port = await freePort();
    link = await linkTo(port);
    server = new TestServer({ advertise: [link.address] });
    await start();
    node = await lightSleeper(server, 'n1');
  });
  afterAll(() => node.switchOff());

  test('holds no poll, and is woken for each step', async () => {
    for (let round = 0; round < 2; round++) {
      await fallsAsleep(link);
      expect((await server.json('node', 'status', 'n1')).host).toEqual(HOST);
    }
  });

  test('checks in when it has news, with no wake-up', async () => {
    await fallsAsleep(link);
    node.news = { version: '2' };
    await eventually(() => expect(stored().version).toBe('2'));
  });

  test('is heard after its last check-in, which is not written again for that', async () => {
    await fallsAsleep(link);
    for (const socket of link.sockets) socket.destroy();
    await eventually(async () => {
      const [{ lastContact }] = await server.json('node', 'list');
      expect(Date.parse(lastContact)).toBeGreaterThan(Date.parse(stored().at));
    });
  });

  test('is asked to check in when it has connected again, for what it may have missed', async () => {
    await fallsAsleep(link);
    const before = stored().at;
    for (const socket of link.sockets) socket.destroy();
    await eventually(() => expect(stored().at).not.toBe(before));
  });

  test('is asked for another check-in if its last one is damaged', async () => {
    await fallsAsleep(link);
    writeFileSync(join(server.data, 'store/contacts/node/n1'), '{');
    await eventually(async () => expect(await server.json('node', 'list')).toMatchObject([{ version: '2' }]));
  });

  test('is woken with its renewed certificate', async () => {
    await fallsAsleep(link);
    expect((await server.json('cert', 'renew', 'n1')).outcomes).toMatchObject([{ state: 'renewed' }]);
    await fallsAsleep(link);
    expect((await server.json('node', 'status', 'n1')).host).toEqual(HOST);
  });

  test('gets a step whose wake-up died with the server while it was cut off', async () => {
    await fallsAsleep(link);
    link.isCut = true;
    for (const socket of link.sockets) socket.destroy();
    server.configure({
      advertise: [link.address],
      images: { proxy: `registry.test/proxy@sha256:${'0'.repeat(64)}` },
    });
    await server.stop();
    await start();
    const { operation } = await server.json(
      'proxy',
      'add',
      'a.example.com',
      '--server',
      'up',
      '--node',
      'n1',
      '--no-wait',
    );
    await eventually(async () =>
      expect((await server.operation(operation.id)).waitingOn).toMatchObject({ kind: 'site' }),
    );
    await server.stop('SIGKILL');
    await start();
    link.isCut = false;
    // This node has no such step, which shows that the step reached it.
    expect((await server.ended(operation.id)).error.message).toContain('The image of n1 is too old');
  });

  test('hears at once that it is revoked', async () => {
    await fallsAsleep(link);
    await server.json('cert', 'revoke', 'n1');
    await node.session.ended;
    await eventually(() => expect(link.sockets.size).toBe(0));
  });
});

describeWithS3('with two servers', () => {
  test('the one that runs a workflow wakes a node that is connected to the other', async () => {
    const owner = await new TestServer().start();
    succeeded(await owner.temporalCli(['operator', 'namespace', 'create', '-n', 'pair']));
    const port = await freePort();
    const link = await linkTo(port);
    const settings = {
      s3: { ...(await startS3()), prefix: 'pair' },
      advertise: [link.address],
      temporal: { address: owner.temporalAddress, namespace: 'pair' },
    };
    const [near, far] = [new TestServer(settings), new TestServer(settings)];
    await near.start('--gateway', `127.0.0.1:${port}`);
    copyFileSync(join(near.data, 'master.key'), join(far.data, 'master.key'));
    await far.start();
    const node = await lightSleeper(near, 'n1');
    try {
      // Either server may take each workflow.
      for (let round = 0; round < 4; round++) {
        await fallsAsleep(link);
        expect((await far.json('node', 'status', 'n1')).host).toEqual(HOST);
      }
    } finally {
      await node.switchOff();
    }
  });
});
