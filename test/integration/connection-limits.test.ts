import { once, setMaxListeners } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { GATEWAY_SHARE } from '../../model/limits';
import { splitHostPort } from '../../model/values/addresses';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { BareNode } from '../support/site';
import { WorkingNode } from '../support/working-node';

describe('a crowded gateway', () => {
  let server: TestServer, node: WorkingNode;
  let joined = 0;
  const sockets = [];

  /** From another address on loopback than the nodes have. */
  const dial = (localAddress) => {
    const socket = connect({ ...splitHostPort(server.local.info.gateway[0]), localAddress });
    sockets.push(socket.on('error', () => undefined).resume());
    return socket;
  };
  const secure = (socket, options = {}) =>
    connectTls({ socket, rejectUnauthorized: false, ...options }).on('error', () => undefined);

  async function nodesCarryOn() {
    const before = (await node.certificate()).fingerprint256;
    await server.json('cert', 'renew', node.name);
    expect((await node.certificate()).fingerprint256).not.toBe(before);
    await (await WorkingNode.join(server, `new${++joined}`)).switchOff();
  }

  beforeAll(async () => {
    server = await new TestServer().start();
    node = await WorkingNode.join(server, 'shop');
  });
  afterEach(() => sockets.splice(0).forEach((socket) => socket.destroy()));
  afterAll(async () => {
    await node?.switchOff();
    await stopEverything();
  });

  test('keeps only so many connections that say nothing', async () => {
    const { connections } = GATEWAY_SHARE.anonymous;
    const dropped = [];
    for (let count = 0; count < connections + 100; count++) {
      const socket = dial('127.0.0.2');
      await once(
        socket.on('close', () => dropped.push(socket)),
        'connect',
      );
    }
    await eventually(() => expect(dropped).toHaveLength(100));
    await nodesCarryOn();
  });

  test('waits for only so many bodies that never end, and has their places again when they are given up', async () => {
    const refusals = [];
    const head =
      'POST /v1/enrolment HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\ncontent-length: 999\r\n\r\n{';
    for (let count = 0; count < GATEWAY_SHARE.anonymous.requests + 20; count++)
      secure(dial('127.0.0.3'))
        .once('data', (reply) => refusals.push(String(reply)))
        .write(head);
    await eventually(() => expect(refusals).toEqual(Array(20).fill(expect.stringMatching(/^HTTP\/1.1 429/))));
    await nodesCarryOn();

    for (const socket of sockets) socket.destroy();
    await eventually(async () => {
      const socket = secure(dial('127.0.0.3'));
      socket.write('GET /nothing HTTP/1.1\r\nhost: x\r\n\r\n');
      expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 404/);
    });
  });

  test('serves the nodes while a stranger asks as fast as it can', async () => {
    let answered = 0;
    for (let count = 0; count < 8; count++) {
      const createConnection = () => secure(dial('127.0.0.4'), { ALPNProtocols: ['h2'] });
      const session = connectHttp2('https://gateway', { createConnection }).on('error', () => undefined);
      const ask = () =>
        session.destroyed ||
        session
          .request({ ':path': `/v1/roots/${'0'.repeat(64)}` })
          .on('response', () => (answered += 1))
          .on('error', () => undefined)
          .on('close', () => setImmediate(ask))
          .resume();
      for (let stream = 0; stream < 50; stream++) ask();
    }
    await eventually(() => expect(answered).toBeGreaterThan(1000));
    const before = answered;
    await nodesCarryOn();
    expect(answered).toBeGreaterThan(before);
  });

  test("lets no site use up Temporal's polls, and has their places again when they are cancelled", async () => {
    const greedy = await BareNode.join(server, 'greedy');
    const [refusals, stop] = [[], new AbortController()];
    setMaxListeners(0, stop.signal);
    for (let count = 0; count < GATEWAY_SHARE.site.requests + 20; count++)
      greedy.connection
        .withAbortSignal(stop.signal, () => greedy.poll())
        .catch((error) => refusals.push(error));
    await eventually(() => expect(refusals).toHaveLength(20));
    await expect(greedy.fetch('/v1/rejoin', { method: 'POST' })).rejects.toMatchObject({
      code: 'RateLimited',
    });
    await nodesCarryOn();

    stop.abort();
    await eventually(async () => expect(await greedy.fetch('/v1/rejoin', { method: 'POST' })).toBe(200));
    await greedy.connection.close();
  });
});
