import { freePort } from '../../adapters/system/ports';
import { parseToken } from '../../model/nodes/join-token';
import { httpProxyUrl } from '../../model/values/addresses';
import { tokenIn } from '../../scripts/src/api';
import { certificate } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { publishLists } from '../support/parent';
import { stopEverything, TestServer } from '../support/server';
import { BareProxy, enrol, REPORT, tarballOf } from '../support/site';
import { startSquid } from '../support/squid';
import { WorkingNode } from '../support/working-node';

const PASSWORD = 'p@ss/wörd:1%';

describeWithLab('behind a Squid that wants a password', () => {
  const cache = LocalCache.forTests();
  const { parent } = cache;
  const parents = {};
  let squid, root, gatewayPort: number;

  const through = async (parentUrl: string, password = PASSWORD) => {
    await cache.stop();
    const httpProxy = httpProxyUrl.parse(`shop:${password}@${squid.place}`);
    Object.assign(cache, { parentUrl, settings: { httpProxy, parentCas: [root.certificate] } });
    await cache.start();
  };

  beforeAll(async () => {
    root = certificate('/CN=root');
    const tls = certificate('/CN=parent', { issuer: root, names: ['127.0.0.1'] });
    const listen = async () => (await parent.listen({ host: '127.0.0.1', port: 0 }, tls)).address().port;
    const [allowed, forbidden] = [await listen(), await listen()];
    Object.assign(parents, {
      http: cache.parentUrl,
      https: `https://127.0.0.1:${allowed}`,
      forbidden: `https://127.0.0.1:${forbidden}`,
    });
    gatewayPort = await freePort();
    squid = await startSquid('shop', PASSWORD, [allowed, gatewayPort]);
  });
  afterAll(async () => {
    await squid.stop();
    await stopEverything();
  });

  describe.each(['http', 'https'])('a proxy whose parent speaks %s', (scheme) => {
    beforeAll(() => through(parents[scheme]));

    test('fetches a package once, and keeps the password from the parent', async () => {
      const path = `/${scheme}/a.rpm`;
      const content = parent.put(path, 300_000);
      expect(await cache.get(path)).toMatchObject({ cache: 'MISS', body: content });
      expect(await cache.get(path)).toMatchObject({ cache: 'HIT', body: content });
      expect(parent.sent(path)).toBe(content.length);
      expect(JSON.stringify(parent.asked(path))).not.toMatch(/authorization/i);
    });

    test("serves new metadata at once, and not Squid's copy", async () => {
      for (const version of ['one', 'two', 'three']) {
        const packages = { [`${version}.rpm`]: Buffer.from(version) };
        for (const path of publishLists(parent, 'rpm', `/${scheme}/repo`, packages))
          expect((await cache.get(path)).body).toEqual(parent.files.get(path).content);
      }
    });

    test("checks each client's token with the parent, and not with Squid's copy", async () => {
      const path = `/rhn/manager/download/base/getPackage/${scheme}.rpm`;
      const content = parent.put(path, 2000);
      expect((await cache.get(path, { 'x-mgr-auth': parent.grant(['base']) })).body).toEqual(content);
      expect((await cache.get(path, { 'x-mgr-auth': parent.grant(['other']) })).status).toBe(403);
      expect((await cache.get(path)).status).toBe(403);
    });

    test('resumes a transfer that is cut', async () => {
      const path = `/${scheme}/cut.rpm`;
      const content = parent.put(path, 1_000_000, { cutEvery: 400_000 });
      expect((await cache.get(path)).body).toEqual(content);
      expect(parent.sent(path)).toBeLessThan(1.5 * content.length);
    });

    test('with a wrong password, serves what it has and says why it cannot fetch more', async () => {
      await through(parents[scheme], 'typo');
      parent.put(`/${scheme}/b.rpm`, 2000);
      expect((await cache.get(`/${scheme}/repo/repodata/repomd.xml`)).status).toBe(200);
      expect(await cache.get(`/${scheme}/b.rpm`)).toMatchObject({
        status: 502,
        text: expect.stringMatching(/HTTP proxy .*password/),
      });
    });
  });

  test('a proxy says so if Squid does not tunnel to its parent', async () => {
    await through(parents.forbidden);
    expect(await cache.get('/forbidden/a.rpm')).toMatchObject({
      status: 502,
      text: expect.stringContaining('the HTTP proxy opens no tunnel to it'),
    });
  });

  test("a proxy's worker, a node and an invited host reach the gateway", async () => {
    const server = new TestServer({ parent: { server: 'up.example.com' } });
    await server.start('--gateway', `127.0.0.1:${gatewayPort}`);
    const flags = ['--http-proxy', `shop:${PASSWORD}@${squid.place}`];
    const tunnels = () => squid.accessLog().split(`CONNECT 127.0.0.1:${gatewayPort} shop`).length - 1;

    await server.json('proxy', 'add', 'proxy.example.com', ...flags);
    const { gateway, http_proxy } = await tarballOf(server, 'proxy.example.com');
    const proxy = await BareProxy.enrol(gateway);
    proxy.route.httpProxy = http_proxy;
    await proxy.post('/v1/proxy-check-in', REPORT);
    await eventually(() => expect(tunnels()).toBe(1));

    const node = await WorkingNode.join(server, 'n1', await server.invite('n1', ...flags));
    expect((await server.json('cert', 'renew', 'n1')).outcomes).toMatchObject([{ state: 'renewed' }]);
    await node.switchOff();
    await eventually(() => expect(tunnels()).toBeGreaterThan(2));

    await server.cli(['secret', 'set', 'squid'], PASSWORD);
    const login = ['--http-proxy', `shop@${squid.place}`, '--http-proxy-secret', 'squid'];
    const { joinCommand } = await server.json('node', 'invite', 'spring', ...login);
    const token = parseToken(tokenIn(joinCommand).replace('/@/', '/n2/'));
    expect(token.httpProxy).toBe(http_proxy);
    await expect(enrol(token, proxy.route.root)).rejects.toMatchObject({ code: 'AwaitingApproval' });
    await server.json('node', 'approve', 'n2');
    expect(await server.json('secret', 'list')).toMatchObject([{ usedBy: ['node n2', 'invitation spring'] }]);
  });
});
