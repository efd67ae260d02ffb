import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { argumentOf, BareNode, BareProxy, postAs } from '../support/site';

const [A, B] = ['a.example.com', 'b.example.com'];
const DENIED = 7;

describe("a proxy's worker at the gateway", () => {
  let server: TestServer;
  const access = {};
  const connections = [];

  async function enrol(fqdn: string, changes = {}, key?: string) {
    const proxy = await BareProxy.enrol(access[fqdn], changes, key);
    connections.push(proxy.connection);
    return proxy;
  }

  beforeAll(async () => {
    server = await new TestServer().start();
    for (const fqdn of [A, B]) {
      await server.json('proxy', 'add', fqdn, '--server', 'up.example.com');
      access[fqdn] = await BareProxy.accessOf(server, fqdn);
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
    await expect(proxy.post('/v1/check-in', { version: '1', proxies: [] })).rejects.toMatchObject({
      code: 'Unauthorized',
    });
    await expect(postAs(node.identity, '/v1/proxy-check-in', {})).rejects.toMatchObject({
      code: 'Unauthorized',
    });
  });

  test('that is the newest shuts out the one before, which cannot come back', async () => {
    const [older, newer] = [{ container: 'a'.repeat(32) }, { container: 'b'.repeat(32) }];
    const open = (await enrol(A, older)).poll().catch((error) => error);
    await enrol(A, newer);
    expect(await open).toMatchObject({ code: DENIED });
    await expect(enrol(A, older)).rejects.toThrow('a newer one does');
    await expect(enrol(A, newer)).resolves.toMatchObject({
      route: { certificate: expect.stringContaining('BEGIN') },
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
    expect(await a.post('/v1/tickets', { ticket })).toEqual({ value: 't0ken' });
    await expect(b.post('/v1/tickets', { ticket })).rejects.toMatchObject({ code: 'Refused' });
    await server.json('operation', 'cancel', operation.id);
    expect(await server.ended(operation.id)).toMatchObject({ state: 'cancelled' });
    await expect(a.post('/v1/tickets', { ticket })).rejects.toMatchObject({ code: 'Refused' });
  });

  test('that is offline holds up no other, and is named in the result', async () => {
    const a = await enrol(A);
    const purging = server.cli(['proxy', 'purge', '--all', '--json']);
    await a.complete(await a.poll(), { files: 1, bytes: 2 });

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
