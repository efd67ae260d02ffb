import { eventually } from '../support/conditions';
import { jamLock } from '../support/locks';
import { PROXY_SETTINGS, proxyHost } from '../support/proxy-host';
import { stopEverything, TestServer } from '../support/server';
import { BareProxy, postAs } from '../support/site';
import type { WorkingNode } from '../support/working-node';

const REVOKED = { code: 'Revoked' };

describe('shutting a host out', () => {
  let server: TestServer;
  const hosts: WorkingNode[] = [];

  beforeAll(async () => {
    server = await new TestServer(PROXY_SETTINGS).start();
  });
  afterAll(async () => {
    await Promise.all(hosts.map((host) => host.switchOff()));
    await stopEverything();
  });

  /** A node with one proxy, and a way to ask whether the gateway still takes a call from each. */
  async function site(name: string) {
    const host = await proxyHost(server, name);
    hosts.push(host);
    const fqdn = `${name}.example.com`;
    await server.json('proxy', 'add', fqdn, '--node', name);
    const access = await BareProxy.accessOf(server, fqdn);
    const proxy = await BareProxy.enrol(access);
    const held = await host.held();
    const calls = {
      node: () => postAs(held, '/v1/identity/trial', {}),
      proxy: () => proxy.post('/v1/identity/trial', {}),
      tarball: () => BareProxy.enrol(access),
    };
    await Promise.all([calls.node(), calls.proxy()]);
    return { host, fqdn, calls };
  }

  const isShutOut = (calls) =>
    eventually(async () => {
      for (const call of Object.values<() => Promise<unknown>>(calls))
        await expect(call()).rejects.toMatchObject(REVOKED);
    });

  test('`cert revoke` of a node revokes the proxies on it, and no others', async () => {
    const [stolen, other] = [await site('stolen'), await site('other')];
    const { proxies } = await server.json('cert', 'revoke', 'stolen');

    for (const call of Object.values(stolen.calls)) await expect(call()).rejects.toMatchObject(REVOKED);
    expect(proxies).toEqual([stolen.fqdn]);
    expect(await other.calls.proxy()).toEqual({});
    expect(await server.certificateStatus('proxy', stolen.fqdn)).toMatchObject({ state: 'revoked' });
  });

  test('a revoked node must be replaced, which gives its proxies new keys', async () => {
    const before = await BareProxy.accessOf(server, 'stolen.example.com');
    expect(await server.cli(['node', 'add', 'stolen'])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/stolen is revoked.*--replace/),
    });
    hosts.push(await proxyHost(server, 'stolen', '--replace'));
    const after = await BareProxy.accessOf(server, 'stolen.example.com');
    expect(after.identity).not.toBe(before.identity);
    expect(await (await BareProxy.enrol(after)).post('/v1/identity/trial', {})).toEqual({});
  });

  test("`node remove` shuts the host out while its cluster's lock is held", async () => {
    const { calls } = await site('member');
    await server.json('cluster', 'create', 'shop', '--driver', 'swarm', '--init-node', 'absent');
    const joining = await server.json('cluster', 'join', 'shop', 'member', '--no-wait');
    await eventually(async () => expect(server.file('store/clusters/shop')).toContain('"member"'));
    await server.json('operation', 'cancel', joining.operation.id);
    const release = await jamLock(server, 'cluster/shop');

    const removal = server.execute('removeNode', { name: 'member' });
    await isShutOut(calls);
    expect(await server.json('node', 'list')).toContainEqual(
      expect.objectContaining({ name: 'member', state: 'revoked' }),
    );
    await release();
    expect(await removal).toMatchObject({ state: 'removed' });
    expect(server.file('store/clusters/shop')).not.toContain('"member"');
  });

  test('a removal that was terminated halfway is run again, and no proxy is added to the node meanwhile', async () => {
    const { fqdn, calls } = await site('halfway');
    const release = await jamLock(server, `proxy/${fqdn}`);
    const { id } = (await server.json('node', 'remove', 'halfway', '--no-wait')).operation;
    await server.reaches(id, { label: "List the node's proxies", state: 'done' });
    await server.withTemporal((client) => client.workflow.getHandle(id).terminate());
    await release();
    await isShutOut(calls);
    expect((await server.cli(['proxy', 'add', 'late.example.com', '--node', 'halfway'])).stderr).toMatch(
      /halfway is being removed/,
    );

    expect((await server.json('node', 'remove', 'halfway')).warnings).toEqual([
      expect.stringContaining(`${fqdn} has new keys and no node`),
    ]);
    expect((await server.http('GET', `/proxies/${fqdn}`)).body.node).toBeUndefined();
    expect((await server.http('GET', '/nodes/halfway')).status).toBe(404);
  });

  test('`proxy remove` shuts the proxy out while its lock is held', async () => {
    const { fqdn, calls } = await site('busy');
    const release = await jamLock(server, `proxy/${fqdn}`);
    const removal = server.execute('removeProxy', { fqdn });
    await isShutOut({ proxy: calls.proxy, tarball: calls.tarball });
    await release();
    expect(await removal).toMatchObject({ state: 'removed' });
  });

  test("`node add --replace` shuts the old host out while the node's lock is held", async () => {
    const { calls } = await site('replaced');
    const release = await jamLock(server, 'node/replaced');
    const invitation = server.cli(['node', 'add', 'replaced', '--replace']);
    await isShutOut(calls);
    await release();
    await invitation;
  });
});
