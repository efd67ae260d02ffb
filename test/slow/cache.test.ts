import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureImages } from '../../adapters/engine/image-build';
import { certificate, saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { inspect, Lab, n1, n2, n3, paste, sh } from '../support/lab';
import { digest, StandInParent } from '../support/parent';
import { hop, READ_KEY } from '../support/salt-ssh';
import { scratch, succeeded } from '../support/shell';
import { LabClient, socketOn } from '../support/wires';

const FQDN = 'proxy.n1.lab.test';
const CHANNEL = '/rhn/manager/download/base';
const MiB = 1024 * 1024;

describeWithLab('the container, run by hand from a tarball that Uyuni made', () => {
  Lab.with(3);
  const parent = new StandInParent('uyuni.n3.lab.test');
  let client: LabClient;
  let config: string;
  let root;

  const serving = () =>
    eventually(async () => expect((await client.get('/.beachhead/health')).text).toBe('ok\n'));
  const restart = async (how = 'restart') => {
    await sh(n1, `docker ${how} proxy && docker start proxy`);
    await serving();
  };
  const inside = (script: string) => n1.run(['docker', 'exec', 'proxy', 'sh', '-c', script]);
  const crowd = (count: number, open) =>
    Promise.all(Array.from({ length: count }, (_, index) => open(index)));
  const allHave = (downloads, bytes: number) =>
    eventually(() => expect(downloads.map(({ received }) => received)).toEqual(downloads.map(() => bytes)));
  const outcomes = async (downloads) => [
    ...new Set(
      await Promise.all(
        downloads.map(async (each) => ((await each.whole) ? digest(each.bytes()) : 'broken off')),
      ),
    ),
  ];

  beforeAll(async () => {
    root = certificate('/CN=Uyuni CA');
    const tls = certificate('/CN=uyuni', { issuer: root, names: [parent.hostname, 'mirror.n3.lab.test'] });
    await parent.listen(await socketOn(n3, 443), tls);
    const own = certificate('/CN=proxy', { issuer: root, names: [FQDN] });
    const tarball = await parent.api.containerConfig(
      FQDN,
      parent.hostname,
      64,
      '',
      root.certificate,
      [],
      own.certificate,
      own.key,
    );
    config = scratch();
    const { tag, archive } = (await ensureImages()).proxy;
    await sh(n1, `tar -xpzf ${saved(tarball)} -C ${config} && docker load -i ${archive}`);
    // The repositories of these tests are not all where Uyuni would have them.
    writeFileSync(join(config, 'beachhead.yaml'), 'format: 1\nallow_paths: [/]\n');
    const mounts = `-v ${config}:/etc/uyuni:ro -v cache:/var/cache/beachhead -v logs:/var/log/beachhead`;
    await sh(
      n1,
      `docker run -d --name proxy -p 80:80 -p 443:443 -p 8022:8022 --health-interval 2s ${mounts} ${tag}`,
    );
    client = await LabClient.on(n2, FQDN, root.certificate);
    await serving();
  });
  afterEach(() => (parent.outage = undefined));
  afterAll(() => parent.close());

  describe('files', () => {
    test('a package crosses the link once, however its name is spelt', async () => {
      const content = parent.put('/repo/g++_1~rc1.deb', 100_000, {
        headers: { 'cache-control': 'no-store' },
      });
      expect(await client.get('/repo/./g%2b%2b_1%7erc1.deb')).toMatchObject({
        status: 200,
        cache: 'MISS',
        body: content,
      });
      expect(await client.get('/repo/g++_1~rc1.deb')).toMatchObject({
        status: 200,
        cache: 'HIT',
        body: content,
      });
      expect(parent.asked('g++')).toHaveLength(1);
    });

    test.each([
      '/r/repodata/repomd.xml',
      '/d/dists/stable/InRelease',
      '/flat/Packages',
      '/pub/venv-enabled-x86_64.txt',
    ])('%s is checked at each request, and a new version or a rollback shows at once', async (path) => {
      parent.put(path, 'one');
      const first = await client.get(path);
      expect(await client.get(path)).toMatchObject({ text: 'one', cache: 'REVALIDATED' });
      expect(parent.asked(path, 'GET')).toHaveLength(1);
      const since = (reply) => ({ 'if-modified-since': reply.headers['last-modified'] });
      expect(await client.get(path, since(first))).toMatchObject({ status: 304 });

      parent.put(path, 'two');
      const second = await client.get(path, since(first));
      expect(second).toMatchObject({ status: 200, text: 'two' });
      parent.put(path, 'old', { modified: Date.parse('2020-01-01') });
      expect(await client.get(path, since(second))).toMatchObject({ status: 200, text: 'old' });
      parent.files.delete(path);
      expect(await client.get(path)).toMatchObject({ status: 404 });
    });

    test.each([
      [
        'twice within one second',
        () => ({ modified: 1e12, headers: { date: new Date(1e12).toUTCString() } }),
      ],
      ['by a parent that sends no validator', () => ({ modified: undefined })],
      ['by a parent that refuses HEAD', () => ({ noHead: true })],
    ])('metadata that is published %s shows too', async (name, options) => {
      const path = `/${name.replaceAll(' ', '-')}/repodata/repomd.xml`;
      parent.put(path, 'one', options());
      const { etag } = (await client.get(path)).headers;
      expect(await client.get(path, { 'if-none-match': etag })).toMatchObject({ status: 304 });
      parent.put(path, 'two', options());
      expect(await client.get(path, { 'if-none-match': etag })).toMatchObject({ status: 200, text: 'two' });
    });

    test('a package that is rebuilt under its old name shows once its repository is republished', async () => {
      const fetchAll = async () => {
        await client.get('/own/repodata/repomd.xml');
        return [(await client.get('/own/a.rpm')).body, (await client.get('/own/b.rpm')).body];
      };
      const publish = (name) => parent.put(`/own/${name}`, 10);
      const [, , b] = ['repodata/repomd.xml', 'a.rpm', 'b.rpm'].map(publish);
      await fetchAll();
      const [, a] = ['repodata/repomd.xml', 'a.rpm'].map(publish);
      expect(await fetchAll()).toEqual([a, b]);
      expect(await fetchAll()).toEqual([a, b]);
      expect(parent.asked('/own/b.rpm').map(({ method }) => method)).toEqual(['GET', 'HEAD']);
    });

    test('ranges and conditions work on a miss, during the transfer and on a hit', async () => {
      const content = parent.put('/range.rpm', 12 * MiB, { holdAt: 1000 });
      const part = (start, end, more = {}) =>
        client.get('/range.rpm', { range: `bytes=${start}-${end}`, ...more });
      const check = async (cache) => {
        const { headers, ...first } = await part(10, 19);
        expect(first).toMatchObject({ status: 206, cache, body: content.subarray(10, 20) });
        expect(await part(11 * MiB, 11 * MiB + 9, { 'if-range': headers.etag })).toMatchObject({
          status: 206,
          body: content.subarray(11 * MiB, 11 * MiB + 10),
        });
        expect(await part(13 * MiB, '')).toMatchObject({ status: 416 });
        expect(await client.get('/range.rpm', { 'if-none-match': headers.etag })).toMatchObject({
          status: 304,
        });
        return headers.etag;
      };
      const etag = await check('MISS');
      const other = await client.open('/range.rpm', { range: 'bytes=10-19', 'if-range': '"another"' });
      parent.release('/range.rpm', 'go on');
      expect([other.status, await outcomes([other])]).toEqual([200, [digest(content)]]);
      await eventually(async () => expect((await part(0, 0)).cache).toBe('HIT'));
      expect(await check('HIT')).toBe(etag);
    });

    test('a HEAD fetches nothing', async () => {
      parent.put('/head.rpm', 5000);
      expect(await client.get('/head.rpm', {}, 'HEAD')).toMatchObject({
        status: 200,
        headers: { 'content-length': '5000' },
      });
      expect(parent.sent('/head.rpm')).toBe(0);
    });

    test("a redirect to a mirror is followed and cached, and the mirror does not get the client's login", async () => {
      const content = parent.put('/mirror/moved.rpm', 1000);
      parent.put('/moved.rpm', '', { redirect: 'https://mirror.n3.lab.test/mirror/moved.rpm' });
      for (const cache of ['MISS', 'HIT'])
        expect(await client.get('/moved.rpm', { authorization: 'Basic YTpi' })).toMatchObject({
          cache,
          body: content,
        });
      expect(parent.asked('/mirror/')[0].headers.authorization).toBeUndefined();
      parent.put('/pub', '', { redirect: `https://${parent.hostname}/pub/` });
      expect(await client.get('/pub')).toMatchObject({ status: 302, headers: { location: '/pub/' } });
    });

    test('what differs by caller passes uncached, and a parent cannot command nginx', async () => {
      const echo = await client.get('/rhn/manager/api/echo?a=b', { cookie: 'session=1' }, 'POST', 'hello');
      expect(JSON.parse(echo.text)).toMatchObject({
        method: 'POST',
        query: 'a=b',
        body: 'hello',
        headers: { host: parent.hostname, cookie: 'session=1', 'x-forwarded-for': n2.address },
      });
      expect((await client.get('/upload.rpm', {}, 'PUT', 'content')).text).toBe('Not here');
      parent.put('/private', 'mine', {
        headers: { 'cache-control': 'private', 'x-accel-redirect': '/.beachhead/health' },
      });
      parent.put('/choice.rpm', 10);
      for (const path of ['/private', '/private', '/choice.rpm', '/choice.rpm?version=2'])
        expect((await client.get(path)).text).toBe(parent.files.get(path.split('?')[0]).content.toString());
      expect([parent.asked('/private', 'GET').length, parent.asked('/choice.rpm', 'GET').length]).toEqual([
        2, 2,
      ]);
    });

    test('autoinstallation goes through with a login, which is renewed when Uyuni says that it has expired', async () => {
      const expected = `/download/cblr/svc/op/ks/system/a from ${FQDN} for ${n2.address}`;
      for (let round = 0; round < 2; round++)
        expect((await client.get('/cblr/svc/op/ks/system/a')).text).toBe(expected);
      parent.api.proxyTokens.clear();
      expect((await client.get('/cblr/svc/op/ks/system/a')).text).toBe(expected);
      expect(parent.api.calls).toEqual(['proxy.login', 'proxy.login']);
    });
  });

  describe('tokens', () => {
    const FORMS = {
      dnf: (path, token) => client.get(path, { 'x-mgr-auth': token }),
      apt: (path, token) => client.get(path, { authorization: `Basic ${btoa(`${token}:`)}` }),
      zypper: (path, token) => client.get(`${path}?${token}`),
    };

    test.each(Object.keys(FORMS))(
      "in %s's form they share one copy, and open only their own channel",
      async (name) => {
        const path = `${CHANNEL}/getPackage/1/abc/${name}.rpm`;
        const content = parent.put(path, 1000);
        for (const cache of ['MISS', 'REVALIDATED'])
          expect(await FORMS[name](path, parent.grant(['base']))).toMatchObject({
            status: 200,
            cache,
            body: content,
          });
        expect(parent.asked(path, 'GET')).toHaveLength(1);

        const elsewhere = parent.grant(['other']);
        parent.put('/rhn/manager/download/other/getPackage/x.rpm', 10);
        expect((await FORMS[name]('/rhn/manager/download/other/getPackage/x.rpm', elsewhere)).status).toBe(
          200,
        );
        const detours = [
          path.replace('/base/', '/other/getPackage/../../base/'),
          path.replace('/base/', '/other/getPackage/%2e%2e%2f%2e%2e%2fbase/'),
          path.replace('/manager/', '//manager/./'),
          path.replace('/download/', '/%64ownload/'),
        ];
        for (const target of [path, ...detours]) {
          for (const refused of [
            await FORMS[name](target, elsewhere),
            await FORMS[name](target, 'forged'),
            await client.get(target),
          ])
            expect(`${target} ${refused.status}`).toMatch(/ 40[34]$/);
        }
      },
    );

    test('a client that patches costs the parent one request, and its token stops working once revoked', async () => {
      const paths = Array.from({ length: 40 }, (_, index) => `${CHANNEL}/getPackage/many/${index}/p.rpm`);
      const [first, second] = [parent.grant(['base']), parent.grant(['base'])];
      for (const path of paths) await FORMS.dnf(path, parent.put(path, 100) && first);
      for (const path of paths) expect((await FORMS.dnf(path, second)).status).toBe(200);
      expect(parent.requests.filter(({ query }) => query === second)).toHaveLength(1);

      parent.tokens.delete(second);
      await eventually(async () => expect((await FORMS.dnf(paths[0], second)).status).toBe(403));
      parent.outage = 503;
      expect((await FORMS.dnf(paths[0], second)).status).toBe(502);
    });

    test("a plain server's login guards the cached copy too", async () => {
      const content = parent.put('/paid/a.deb', 1000, { login: 'ann:secret' });
      const as = (login) => client.get('/paid/a.deb', { authorization: `Basic ${btoa(login)}` });
      for (const cache of ['MISS', 'HIT'])
        expect(await as('ann:secret')).toMatchObject({ cache, body: content });
      for (const refused of [await as('ann:wrong'), await client.get('/paid/a.deb')])
        expect(refused).toMatchObject({ status: 401, headers: { 'www-authenticate': 'Basic realm="repo"' } });
      const [id] = (await inside('cd /var/cache/beachhead/objects; grep -l /paid/a.deb */*.json')).split('.');
      expect((await client.get(`/.beachhead/objects/${id}`)).body).not.toEqual(content);
    });

    test('so does a key in a header that the proxy does not know', async () => {
      const content = parent.put('/download/keyed.rpm', 1000, { apiKey: 'k' });
      for (const cache of ['MISS', 'HIT'])
        expect(await client.get('/download/keyed.rpm', { 'x-api-key': 'k' })).toMatchObject({
          cache,
          body: content,
        });
      expect((await client.get('/download/keyed.rpm')).status).toBe(403);
    });

    test('with the parent away, and after a restart, only tokens that were last seen valid are served', async () => {
      const [rpm, repomd] = [`${CHANNEL}/getPackage/away.rpm`, `${CHANNEL}/repodata/repomd.xml`];
      const contents = [parent.put(rpm, 1000), parent.put(repomd, '<repomd/>')];
      const [valid, unseen, expired] = [{}, {}, { exp: 1 }].map((claims) => parent.grant(['base'], claims));
      for (const token of [valid, expired])
        for (const path of [rpm, repomd, `${repomd}.asc`]) await FORMS.zypper(path, token);

      parent.outage = 'reset';
      await restart();
      expect((await FORMS.zypper(rpm, valid)).body).toEqual(contents[0]);
      expect(await FORMS.dnf(repomd, valid)).toMatchObject({ cache: 'STALE', body: contents[1] });
      expect(await FORMS.dnf(`${repomd}.asc`, valid)).toMatchObject({ status: 404 });
      const text = expect.stringContaining(`The parent ${parent.hostname} cannot be reached`);
      for (const token of [unseen, expired, ''])
        expect(await FORMS.zypper(rpm, token)).toMatchObject({ status: 502, text });
      expect(await FORMS.zypper(`${CHANNEL}/getPackage/new.rpm`, valid)).toMatchObject({ status: 502, text });

      const kept = await inside(
        'cat /var/log/beachhead/* /var/cache/beachhead/state/* /var/cache/beachhead/objects/*/*.json',
      );
      for (const log of [kept, await sh(n1, 'docker logs proxy 2>&1')]) {
        expect(log).toContain('away.rpm');
        expect(log).not.toContain(valid);
      }
    });
  });

  describe('outages', () => {
    const publish = (folder, list) => {
      parent.put(`${folder}/Packages`, list);
      parent.put(`${folder}/Release`, `SHA256:\n ${digest(list)} ${list.length} Packages\n`);
    };

    test.each(['Release', 'Packages'])(
      'a repository of which only the new %s arrived is not served as a mix',
      async (arrived) => {
        const folder = `/half-${arrived}`;
        publish(folder, 'old');
        for (const name of ['Release', 'Packages']) await client.get(`${folder}/${name}`);
        parent.outage = 503;
        expect(await client.get(`${folder}/Packages`)).toMatchObject({ text: 'old', cache: 'STALE' });

        parent.outage = undefined;
        publish(folder, 'new');
        await client.get(`${folder}/${arrived}`);
        parent.outage = 503;
        expect(await client.get(`${folder}/Packages`)).toMatchObject({
          status: 502,
          text: expect.stringContaining("does not match its repository's index"),
        });
      },
    );

    test('a link that swallows packets gives the cached copy, and 504 for the rest', async () => {
      publish('/silent', 'list');
      await client.get('/silent/Packages');
      await n3.cut();
      try {
        expect(await client.get('/silent/Packages')).toMatchObject({ text: 'list', cache: 'STALE' });
        await restart();
        expect([502, 504]).toContain((await client.get('/silent/Release')).status);
      } finally {
        await n3.heal();
      }
      publish('/silent', 'newer');
      await eventually(async () => expect((await client.get('/silent/Packages')).text).toBe('newer'));
    });
  });

  describe('transfers', () => {
    test.each([true, false])(
      'thirty clients cause one, and all get bytes while it is under way (Range: %s)',
      async (ranges) => {
        const path = `${CHANNEL}/getPackage/crowd-${ranges}.rpm`;
        const content = parent.put(path, 3 * MiB, { ranges, holdAt: MiB });
        const downloads = await crowd(30, () => client.open(path, { 'x-mgr-auth': parent.grant(['base']) }));
        await allHave(downloads, MiB);
        expect((await client.get(path, { 'x-mgr-auth': 'forged' })).status).toBe(403);
        parent.release(path, 'go on');
        expect(await outcomes(downloads)).toEqual([digest(content)]);
        expect(parent.sent(path)).toBe(content.length);
      },
    );

    test('one that is cut again and again goes on from the bytes held, unseen by its clients', async () => {
      const content = parent.put('/cut.rpm', 4 * MiB, { cutEvery: 300_000 });
      expect(await outcomes(await crowd(3, () => client.open('/cut.rpm')))).toEqual([digest(content)]);
      // A cut drops what was read and not yet written. That varies with the disk, so the total is not checked here.
      const starts = parent
        .asked('/cut.rpm', 'GET')
        .map(({ headers }) => Number(/\d+/.exec(headers.range ?? '0')[0]));
      expect(starts.length).toBeGreaterThan(10);
      expect(starts.filter((start, index) => start <= starts[index - 1])).toEqual([]);
    });

    test('so does one whose connection falls silent', async () => {
      const content = parent.put('/silent.rpm', MiB, { holdAt: 500_000 });
      const download = await client.open('/silent.rpm');
      parent.files.get('/silent.rpm').holdAt = undefined;
      expect(await outcomes([download])).toEqual([digest(content)]);
    });

    test('it also goes on after the container is killed', async () => {
      const content = parent.put('/killed.rpm', 4 * MiB, { holdAt: 3 * MiB });
      await allHave([await client.open('/killed.rpm')], 3 * MiB);
      await restart('kill');
      parent.release('/killed.rpm', 'cut');
      expect(digest((await client.get('/killed.rpm')).body)).toBe(digest(content));
      expect(parent.sent('/killed.rpm')).toBeLessThan(1.01 * content.length);
    });

    const KINDS = {
      'an ETag': { etag: true },
      'only a date': {},
      'the same date and size': { modified: 1e12 },
      'no validator': { modified: undefined },
      'no Range': { ranges: false, modified: 1e12 },
      'no stated size': { chunked: true },
    };

    test.each(Object.keys(KINDS))(
      'a file with %s survives a cut, but a change is never mixed in',
      async (kind) => {
        for (const changes of [false, true]) {
          const path = `/${kind.replaceAll(' ', '-')}-${changes}.rpm`;
          let content = parent.put(path, MiB, { ...KINDS[kind], holdAt: 500_000 });
          const downloads = await crowd(5, () => client.open(path));
          await allHave(downloads, 500_000);
          if (changes) content = parent.put(path, MiB, KINDS[kind]);
          parent.release(path, 'cut');
          expect(await outcomes(downloads)).toEqual([changes ? 'broken off' : digest(content)]);
          expect(digest((await client.get(path)).body)).toBe(digest(content));
        }
      },
    );

    test('a crowd that asks for a missing file is answered', async () => {
      expect(new Set((await crowd(30, () => client.get('/none.rpm'))).map(({ status }) => status))).toEqual(
        new Set([404]),
      );
    });

    test('the cap holds at every step, the least used go first, and a larger file passes through', async () => {
      const used = async () => Number((await inside('du -sk /var/cache/beachhead')).split('\t')[0]) * 1024;
      parent.put('/cap/favourite.rpm', 10 * MiB);
      for (let index = 0; index < 8; index++) {
        const hits = async () => (await sh(n1, 'docker logs proxy 2>&1')).split('favourite.rpm').length;
        const before = await hits();
        await client.get('/cap/favourite.rpm');
        await eventually(async () => expect(await hits()).toBeGreaterThan(before));
        parent.put(`/cap/${index}.rpm`, 10 * MiB);
        await client.get(`/cap/${index}.rpm`);
        expect(await used()).toBeLessThanOrEqual(64 * MiB);
      }
      expect(parent.asked('/cap/favourite.rpm')).toHaveLength(1);
      expect((await client.get('/cap/0.rpm')).cache).toBe('MISS');

      const huge = parent.put('/cap/huge.rpm', 70 * MiB);
      const { cache, body } = await client.get('/cap/huge.rpm');
      expect([cache, digest(body)]).toEqual(['BYPASS', digest(huge)]);
      expect((await client.get('/cap/huge.rpm', { range: 'bytes=5-9' })).body).toEqual(huge.subarray(5, 10));
      expect((await client.get('/cap/7.rpm')).cache).toBe('HIT');
    });
  });

  test("the server's key reads the proxy's public key by SSH, and gets no shell", async () => {
    const ssh = (command: string) => paste(n3, `${hop(parent.api.sshPair.file, FQDN)} ${command}`);
    await eventually(async () =>
      expect(succeeded(await ssh(READ_KEY))).toBe(parent.api.systems.get(FQDN).ssh.pub),
    );
    expect(await ssh('id')).toMatchObject({ status: 1, stdout: '' });
  });

  describe('housekeeping', () => {
    const processes = async () =>
      (await sh(n1, 'docker top proxy -o pid,uid,stat,args'))
        .split('\n')
        .slice(1)
        .map((row) => row.trim().split(/\s+/));

    test.each(['nginx: master', 'cache.js', 'salt.js', 'sshd'])(
      '%s is not root, and is started again when it dies',
      async (name) => {
        const running = async () =>
          (await processes()).filter((row) => row.join(' ').includes(name) && row[3] !== '/bin/sh');
        const [[pid, uid]] = await running();
        expect(Number(uid)).toBeGreaterThan(0);
        await sh(n1, `kill -9 ${pid}`);
        await eventually(async () =>
          expect((await running()).map(([other]) => other === pid)).toEqual([false]),
        );
        await serving();
        await eventually(async () =>
          expect((await processes()).filter(([, , state]) => state.startsWith('Z'))).toEqual([]),
        );
      },
    );

    test('the health check follows whether it serves', async () => {
      const health = async () => (await inspect(n1, 'proxy')).State.Health;
      await eventually(async () => expect((await health()).Status).toBe('healthy'));
      const [pid] = (await processes()).find(
        (row) => row[3].endsWith('node') && row.join().includes('cache.js'),
      )!;
      await sh(n1, `kill -STOP ${pid}`);
      await eventually(async () => expect((await health()).FailingStreak).toBeGreaterThan(0));
      await sh(n1, `kill -CONT ${pid}`);
    });

    test('full logs are rotated, and writing goes on', async () => {
      await inside('cd /var/log/beachhead; for log in *.log; do yes | head -c 11000000 >>$log; done');
      await eventually(async () => {
        await client.get('/after-rotation');
        expect(await inside('head -c 1000 /var/log/beachhead/access.log')).toContain('/after-rotation');
      });
      await restart();
      expect(await inside('ls /var/log/beachhead')).toBe(
        'access.log\naccess.log.1\nservices.log\nservices.log.1\n',
      );
    });

    test('it stops cleanly, takes over volumes that belong to others, and drops what is damaged', async () => {
      const [good, damaged] = [parent.put('/owned.rpm', 1000), parent.put('/damaged.rpm', 1000)];
      for (const path of ['/owned.rpm', '/damaged.rpm']) await client.get(path);
      await eventually(() => inside('truncate -cs 10 $(readlink -e /var/cache/beachhead/open/damaged.rpm)'));
      await sh(n1, 'docker stop proxy');
      expect((await inspect(n1, 'proxy')).State.ExitCode).toBe(0);
      await sh(
        n1,
        "chown -hR 1234:1234 $(docker volume inspect -f '{{.Mountpoint}}' cache logs) && docker start proxy",
      );
      await serving();
      expect(await client.get('/owned.rpm')).toMatchObject({ cache: 'HIT', body: good });
      expect(await client.get('/damaged.rpm')).toMatchObject({ cache: 'MISS', body: damaged });
    });

    test('a certificate that is put where mgrpxy mounts it wins, with no restart', async () => {
      const { certificate: pem, key } = certificate('/CN=mounted', { issuer: root, names: [FQDN] });
      await inside('mkdir -p /etc/apache2/ssl.crt /etc/apache2/ssl.key');
      for (const [kind, text] of Object.entries({ key, crt: pem }))
        await sh(n1, `docker cp ${saved(text)} proxy:/etc/apache2/ssl.${kind}/server.${kind}`);
      await eventually(async () =>
        expect(await sh(n2, `openssl s_client -connect ${FQDN}:443 </dev/null`)).toContain(pem),
      );
    });

    test('the time for serving offline can be set', async () => {
      writeFileSync(join(config, 'beachhead.yaml'), 'format: 1\noffline: 3s\n');
      await restart();
      const [token, path] = [parent.grant(['base']), `${CHANNEL}/repodata/brief.xml`];
      parent.put(path, 'brief');
      expect((await client.get(`${path}?${token}`)).status).toBe(200);
      parent.outage = 503;
      await eventually(async () => expect((await client.get(`${path}?${token}`)).status).toBe(502));
    });
  });
});
