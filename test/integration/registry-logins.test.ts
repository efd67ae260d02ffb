import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeWithLab, eventually } from '../support/conditions';
import { LocalMirror } from '../support/local-mirror';
import { basic, layerOf, LOGIN, PASSWORD, TestRegistry } from '../support/registry';
import { removeScratch } from '../support/shell';

const FETCHED = ['MISS', 'MISS', 'MISS'];
const REFUSED = [401, 401, 401];
const IN_OUTAGE = ['STALE', expect.stringMatching(/HIT|STALE/), expect.stringMatching(/HIT|STALE/)];

afterAll(removeScratch);

const pushed = async (registry: TestRegistry, repository: string) =>
  registry.push(repository, '1', [await layerOf(1000)]);

/** Does what an engine does: it asks /v2/ where to get a token, and gets one there. */
async function signIn(mirror: LocalMirror, login?: string, query = '?scope=repository:any:pull') {
  const { status, headers } = await mirror.get('/v2/');
  const realm = new URL(/realm="(.*?)"/.exec(headers['www-authenticate'])[1]);
  expect([status, realm.origin]).toEqual([401, `http://127.0.0.1:${mirror.port}`]);
  const { text } = await mirror.get(realm.pathname + query, login ? basic(login) : {});
  const { token, errors } = JSON.parse(text);
  return errors ? errors[0].message : { authorization: `Bearer ${token}` };
}

describeWithLab('registries that need a login', () => {
  describe.each(['basic', 'token'] as const)('with %s authentication and a blob store', (auth) => {
    const registry = new TestRegistry(auth);
    const named = () => [
      `own=${registry.url}`,
      [`stored=${registry.url}/shop`, LOGIN],
      [`wrong=${registry.url}/lost`, 'ann:outdated'],
    ];
    const mirror = LocalMirror.of([[registry, { redirects: true }]], named);

    afterEach(() => {
      expect(registry.seen.filter(({ at, headers }) => at === 'blob store' && headers.authorization)).toEqual(
        [],
      );
    });

    test('a private image goes only to a client that the registry has accepted, in an outage too', async () => {
      const image = await pushed(registry, 'private/pos');
      const [ann, anonymous, eve] = await Promise.all(
        [LOGIN, undefined, 'ann:guess'].map((each) => signIn(mirror, each)),
      );
      expect(await mirror.pull('own/private/pos', '1', image, ann)).toEqual(FETCHED);
      expect(await mirror.pull('own/private/pos', '1', image, basic(LOGIN))).toEqual([
        'REVALIDATED',
        'HIT',
        'HIT',
      ]);
      for (const stranger of [{}, anonymous, eve, { authorization: 'Bearer forged' }])
        for (const reference of ['1', image.digest])
          expect(await mirror.pull('own/private/pos', reference, image, stranger)).toEqual(REFUSED);

      registry.isCut = true;
      await mirror.restart();
      expect(await mirror.pull('own/private/pos', '1', image, await signIn(mirror, LOGIN))).toEqual(
        IN_OUTAGE,
      );
      for (const stranger of [{}, basic('ann:guess')])
        expect(await mirror.pull('own/private/pos', '1', image, stranger)).toEqual([502, 502, 502]);
    });

    test("a stored login opens only the repositories under the URL's path", async () => {
      const [image, other] = [await pushed(registry, 'shop/pos'), await pushed(registry, 'payroll')];
      expect(await mirror.pull('stored/shop/pos', '1', image)).toEqual(FETCHED);
      expect(await mirror.pull('own/shop/pos', '1', image)).toEqual(REFUSED);
      expect(await mirror.pull('own/payroll', '1', other, basic(LOGIN))).toEqual(FETCHED);
      registry.reset();
      expect(await mirror.pull('stored/payroll', '1', other)).toEqual([404, 404, 404]);
      expect(registry.seen.filter(({ url }) => url.includes('payroll'))).toEqual([]);
      expect(await mirror.pull('stored/shop/pos', other.digest, other)).toEqual([404, 404, 404]);

      // containerd's request goes by the longest path that covers it.
      const ns = `?ns=${new URL(registry.url).host}`;
      expect((await mirror.get(`/v2/shop/pos/manifests/1${ns}`)).status).toBe(200);
      expect((await mirror.get(`/v2/payroll/manifests/1${ns}`)).status).toBe(401);

      registry.isCut = true;
      expect(await mirror.pull('stored/shop/pos', '1', image)).toEqual(IN_OUTAGE);
      expect(await mirror.pull('stored/shop/pos', other.digest, other)).toEqual([502, 502, 502]);
    });

    test('a stored login that is refused is reported', async () => {
      expect(await mirror.get('/v2/wrong/lost/manifests/1', basic(LOGIN))).toMatchObject({
        status: 403,
        text: expect.stringContaining('its stored login'),
      });
      await mirror.restart();
      await eventually(async () =>
        expect((await mirror.ask('conditions', {})).faults.registry).toContain(
          'refuses the stored login for wrong',
        ),
      );
    });

    test('"docker login" is checked with the registry', async () => {
      expect(await signIn(mirror, 'ann:guess', '')).toContain('refuses the login');
      expect((await mirror.get('/v2/', await signIn(mirror, LOGIN, ''))).status).toBe(200);
    });

    test("a warming needs a stored login or the job's token, and never sends a parent's token", async () => {
      await Promise.all(['shop/warm', 'private/warm'].map((name) => pushed(registry, name)));
      const repos = ['image:own/private/warm:1'];
      expect((await mirror.ask('fill', { repos })).message).toContain('needs a valid --registry-secret');
      expect(await mirror.ask('fill', { repos, token: LOGIN })).toMatchObject({ missingFiles: 0 });
      expect(await mirror.ask('fill', { repos: ['image:stored/shop/warm:1'] })).toMatchObject({
        missingFiles: 0,
      });
      mirror.parent.before = ({ url }, response) => url === '/tftp/menu' && Boolean(response.end('menu'));
      expect((await mirror.ask('fill', { repos: ['/tftp/menu', ...repos], token: LOGIN })).message).toContain(
        'needs a valid',
      );
    });

    test('no password is on the cache volume', async () => {
      await mirror.restart();
      const files = readdirSync(mirror.volume, { recursive: true, withFileTypes: true }).filter((each) =>
        each.isFile(),
      );
      const all = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1')).join();
      expect(all).toContain('private/pos');
      for (const form of [PASSWORD, basic(LOGIN).authorization.slice(6)]) expect(all).not.toContain(form);
    });
  });

  describe('on one proxy', () => {
    const [hub, corp, open] = [
      new TestRegistry('token'),
      new TestRegistry('basic'),
      new TestRegistry('none'),
    ];
    const mirror = LocalMirror.of([hub, corp, open], () => [
      `hub=${hub.url}`,
      `corp=${corp.url}`,
      `open=${open.url}`,
    ]);
    const loginsSeenBy = ({ seen }: TestRegistry) =>
      seen.filter(({ headers }) => headers.authorization?.startsWith('Basic'));

    test('a public image is fetched with one anonymous token, even for a client with a login', async () => {
      const image = await pushed(hub, 'public/base');
      expect(await mirror.pull('hub/public/base', '1', image, basic(`hub/${LOGIN}`))).toEqual(FETCHED);
      expect([hub.requestsFor('/token').length, loginsSeenBy(hub)]).toEqual([1, []]);
      hub.isCut = true;
      expect(await mirror.pull('hub/public/base', '1', image)).toEqual(IN_OUTAGE);
    });

    test("a private layer is not served under a public repository's path", async () => {
      const image = await pushed(hub, 'private/pos');
      expect(await mirror.pull('hub/private/pos', '1', image, basic(`hub/${LOGIN}`))).toEqual(FETCHED);
      expect(await mirror.pull('hub/public/base', image.digest, image)).toEqual([404, 404, 404]);
      hub.isCut = true;
      expect(await mirror.pull('hub/public/base', image.digest, image)).toEqual([502, 502, 502]);
    });

    test('a login reaches only the registry that it is for', async () => {
      const image = await pushed(corp, 'pos');
      const advice = 'Log in to the proxy as hub/USER or corp/USER.';
      expect(await signIn(mirror, LOGIN, '')).toContain(advice);
      expect((await mirror.get('/v2/hub/typo/manifests/1', basic(LOGIN))).text).toContain(advice);
      const forCorp = await signIn(mirror, `corp/${LOGIN}`, '');
      expect((await mirror.get('/v2/hub/typo/manifests/1', forCorp)).status).toBe(401);
      expect(await mirror.pull('corp/pos', '1', image, forCorp)).toEqual(FETCHED);
      expect([...loginsSeenBy(hub), ...loginsSeenBy(open)]).toEqual([]);
    });

    test('a challenge from where a redirect leads is not answered', async () => {
      corp.before = ({ url, headers }, response) =>
        Boolean(headers.authorization && response.writeHead(307, { location: hub.url + url }).end());
      expect((await mirror.get('/v2/corp/moved/manifests/1', basic(`corp/${LOGIN}`))).status).toBe(502);
      expect(hub.requestsFor('/moved/')).toHaveLength(1);
      expect(hub.seen.filter(({ headers }) => headers.authorization)).toEqual([]);
    });

    test('a login that the registry has since refused gets nothing in an outage', async () => {
      const image = await pushed(hub, 'private/left');
      hub.logins.add('bob:secret');
      expect(await mirror.pull('hub/private/left', '1', image, basic('hub/bob:secret'))).toEqual(FETCHED);
      hub.logins.delete('bob:secret');
      // The registry would honour the proxy's token for another minute.
      await mirror.restart();
      expect(await mirror.pull('hub/private/left', '1', image, basic('hub/bob:secret'))).toEqual(REFUSED);
      hub.isCut = true;
      expect(await mirror.pull('hub/private/left', '1', image, basic('hub/bob:secret'))).toEqual([
        502, 502, 502,
      ]);
    });

    test('another proxy can mirror this one', async () => {
      const { host } = new URL(hub.url);
      const below = Object.assign(new LocalMirror(), { parentUrl: mirror.parentUrl });
      await mirror.mirroring([`images.test=${hub.url}`]).restart();
      await below.mirroring([`images.test=http://127.0.0.1:${mirror.port}`]).start();
      try {
        const image = await pushed(hub, 'private/chained');
        expect(await below.pull('images.test/private/chained', '1', image, basic(LOGIN))).toEqual(FETCHED);
        expect(await below.pull('images.test/private/chained', '1', image)).toEqual(REFUSED);
        expect(hub.requestsFor(image.layers[0].digest)).toMatchObject([{ headers: { host } }]);
      } finally {
        await below.stop();
      }
    });
  });
});
