import { UYUNI_PREFIXES } from '../../model/proxies/forwarding';
import { describeWithLab } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { outcomeOf } from '../support/shell';

describeWithLab('a proxy under Uyuni', () => {
  const cache = LocalCache.forTests({ systemId: 'ID', forwarded: [...UYUNI_PREFIXES, '/repos/münchen'] });
  const { parent } = cache;

  test.each([
    '/pub/a..b',
    '/pub/',
    '//ks/dist/a',
    '/rpc/api?a=../b',
    '/os-images/1/a',
    '/repos/m%C3%BCnchen/a',
  ])('forwards %s', async (path) => {
    parent.before = (_, response) => response.end('forwarded');
    expect(await cache.get(path)).toMatchObject({ status: 200, text: 'forwarded' });
  });

  test.each([
    '/',
    '/rhn/Login.do',
    '/rhn/manager/login',
    '/rhn/manager/apidoc',
    '/docs/index.html',
    '/saline/metrics',
    '/hub/ping',
    '/public/a.rpm',
    '/PUB/a',
    '/repos/a',
    '/rhn/Login.do?/pub/',
    '/pub/../rhn/Login.do',
    '/pub/%2e%2e/rhn/Login.do',
    '/pub/%252e%252e%252frhn/Login.do',
    '/rhn/manager/api/..;/login',
    '/rhn/manager/api/..\\login',
  ])('refuses %s without asking the server, and says how to allow it', async (path) => {
    const before = parent.requests.filter((each) => each.method !== 'HEAD').length;
    for (const method of ['GET', 'POST'])
      expect(await cache.get(path, {}, method)).toMatchObject({
        status: 403,
        text: expect.stringContaining('beachhead proxy set proxy.test --allow-path'),
      });
    expect(parent.requests.filter((each) => each.method !== 'HEAD')).toHaveLength(before);
  });

  test("has Uyuni put the proxy's name into what Cobbler's API answers", async () => {
    parent.before = ({ url, headers }, response) => response.end(`${url} for ${headers['x-forwarded-host']}`);
    expect((await cache.get('/cobbler_api', {}, 'POST')).text).toBe('/download/cobbler_api for proxy.test');
  });

  test('refuses to warm a repository that its clients could not read', async () => {
    const job = { repos: ['/debian'], architectures: ['amd64'] };
    const { stdout } = await outcomeOf([
      'curl',
      '-s',
      '--unix-socket',
      cache.controlSocket,
      '--json',
      JSON.stringify(job),
      'http://cache/fill',
    ]);
    expect(JSON.parse(stdout).error).toEqual({
      code: 'InvalidInput',
      message: expect.stringMatching(/^\/debian: .*--allow-path/),
    });
  });
});
