import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { z } from 'zod';
import { unpackTarball } from '../../adapters/archive';
import { createCsr, newPrivateKey } from '../../adapters/pki/keys';
import { withGateway } from '../../adapters/site/gateway-client';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';
import { argumentOf, BareNode, connectAs } from '../support/site';

const [A, B] = ['a.example.com', 'b.example.com'];
const DENIED = 7;

describe("a proxy's worker at the gateway", () => {
  let server: TestServer;
  const access = {};
  const connections = [];

  const post = (route, path: string, body: object) =>
    withGateway(route.gateways, route, (gateway) => gateway.post(path, body, z.any()));

  /** Plays a container that has the proxy's tarball. */
  async function enrol(fqdn: string, changes = {}, key?: string) {
    const { addresses: gateways, ca_crt: root, identity, enrolment_key } = access[fqdn];
    key ??= await newPrivateKey();
    const request = { identity, key: enrolment_key, csr: createCsr(key, 'any'), ...changes };
    const route = {
      gateways,
      root,
      key,
      ...(await post({ gateways, root }, '/v1/proxy-enrolment', request)),
    };
    const { workflowService: service } = connections[connections.push(connectAs(route)) - 1];
    const poll = (name = `proxy/${fqdn}`) =>
      service.pollActivityTaskQueue({ namespace: 'default', taskQueue: { name } });
    return { ...route, poll, service };
  }

  beforeAll(async () => {
    server = await new TestServer().start();
    for (const fqdn of [A, B]) {
      const file = join(scratch(), 'proxy.tar.gz');
      await server.json('proxy', 'add', fqdn, '--server', 'up.example.com');
      await server.json('proxy', 'config', fqdn, '-o', file);
      access[fqdn] = parse(String((await unpackTarball(readFileSync(file))).at(-1)!.content)).gateway;
    }
  });
  afterAll(async () => {
    await Promise.all(connections.map((each) => each.close()));
    await stopEverything();
  });

  test("enrols only with its own tarball's key", async () => {
    for (const changes of [
      { key: access[B].enrolment_key },
      { identity: access[A].identity.replace('/proxy/', '/node/') },
      { identity: '' },
    ])
      await expect(enrol(A, changes)).rejects.toMatchObject({ code: 'Revoked' });
  });

  test('is not a node, even one of the same name, and a node is not a proxy', async () => {
    const [proxy, node] = [await enrol(A), await BareNode.join(server, A)];
    connections.push(node.connection);
    for (const queue of [`node/${A}`, `proxy/${B}`, 'beachhead'])
      await expect(proxy.poll(queue)).rejects.toMatchObject({ code: DENIED });
    await expect(node.poll(`proxy/${A}`)).rejects.toMatchObject({ code: DENIED });
    await expect(post(proxy, '/v1/check-in', { version: '1', proxies: [] })).rejects.toMatchObject({
      code: 'Unauthorized',
    });
    await expect(post(node.identity, '/v1/proxy-check-in', {})).rejects.toMatchObject({
      code: 'Unauthorized',
    });
  });

  test('that is the newest shuts out the one before, which cannot come back', async () => {
    const first = await enrol(A);
    const open = first.poll().catch((error) => error);
    const second = await enrol(A);
    expect(await open).toMatchObject({ code: DENIED });
    await expect(enrol(A, {}, first.key)).rejects.toThrow('a newer one does');
    await expect(enrol(A, {}, second.key)).resolves.toMatchObject({
      certificate: expect.stringContaining('BEGIN'),
    });
  });

  test('gets a token for its own ticket, while the operation runs', async () => {
    const [a, b] = [await enrol(A), await enrol(B)];
    succeeded(await server.cli(['secret', 'set', 'channel'], 't0ken'));
    const { operation } = await server.json(
      'proxy',
      'warm',
      A,
      '--repo',
      '/os',
      '--token-secret',
      'channel',
      '--no-wait',
    );
    const { ticket } = argumentOf(await a.poll());
    expect(await post(a, '/v1/tickets', { ticket })).toEqual({ value: 't0ken' });
    await expect(post(b, '/v1/tickets', { ticket })).rejects.toMatchObject({ code: 'Refused' });
    await server.json('operation', 'cancel', operation.id);
    expect(await server.ended(operation.id)).toMatchObject({ state: 'cancelled' });
    await expect(post(a, '/v1/tickets', { ticket })).rejects.toMatchObject({ code: 'Refused' });
  });

  test('that is offline holds up no other, and is named in the result', async () => {
    const a = await enrol(A);
    const purging = server.cli(['proxy', 'purge', '--all', '--json']);
    const { taskToken } = await a.poll();
    const payloads = [{ data: Buffer.from(JSON.stringify({ files: 1, bytes: 2 })) }];
    await a.service.respondActivityTaskCompleted({ namespace: 'default', taskToken, result: { payloads } });
    const { status, stdout } = await purging;
    expect([status, JSON.parse(stdout).proxies]).toMatchObject([
      1,
      [
        { fqdn: A, state: 'purged', bytes: 2 },
        { fqdn: B, state: 'offline' },
      ],
    ]);
  });

  test('is shut out when its proxy is removed, though the name is used again', async () => {
    const b = await enrol(B);
    await server.json('proxy', 'remove', B);
    await server.json('proxy', 'add', B, '--server', 'up.example.com');
    await eventually(() => expect(b.poll()).rejects.toMatchObject({ code: DENIED }));
    await expect(enrol(B)).rejects.toMatchObject({ code: 'Revoked' });
  });
});
