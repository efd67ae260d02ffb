import { describeWithLab, eventually } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { digest, publishLists } from '../support/parent';
import { removeScratch } from '../support/shell';

const repomd = (revision) => `<repomd><revision>${revision}</revision></repomd>`;

afterAll(removeScratch);

describeWithLab('the cache, behind', () => {
  const cache = LocalCache.forTests();
  const { parent } = cache;
  let count = 0;

  const HEADS = {
    ...Object.fromEntries(
      [400, 401, 403, 404, 405, 500, 501, 502, 503].map((status) => [
        status,
        (response) => response.writeHead(status).end(),
      ]),
    ),
    'a closed connection': (response) => response.destroy(),
    'a bare 200': (response) => response.writeHead(200, { 'content-length': 0 }).end(),
  };

  describe.each(Object.keys(HEADS))('a parent that answers HEAD with %s', (answer) => {
    beforeEach(
      () => (parent.before = ({ method }, response) => method === 'HEAD' && HEADS[answer](response)),
    );

    test.each([{ etag: true }, {}])(
      'follows metadata with %j, and fetches each version once',
      async (options) => {
        const path = `/head-${count++}/repodata/repomd.xml`;
        for (const [revision, more] of [[1], [2], [0, { modified: 1e12 }]]) {
          const content = parent.put(path, repomd(revision).padEnd(2000), { ...options, ...more });
          const before = parent.sent(path);
          for (const status of ['MISS', 'REVALIDATED', 'REVALIDATED'])
            expect(await cache.get(path)).toMatchObject({ cache: status, body: content });
          if (!more) expect(parent.sent(path) - before).toBeLessThan(1.1 * content.length);
        }
        expect((await cache.get(path, {}, 'HEAD')).headers['content-length']).toBe('2000');
        parent.files.delete(path);
        expect((await cache.get(path)).status).toBe(404);
      },
    );

    test('shares a package among good tokens only', async () => {
      const path = `/rhn/manager/download/base/getPackage/${count++}.rpm`;
      const content = parent.put(path, 2000);
      expect(
        (await cache.get(`${path}?${parent.grant(['base'])}`, {}, 'HEAD')).headers['content-length'],
      ).toBe('2000');
      await cache.get(`${path}?${parent.grant(['base'])}`);
      const before = parent.sent(path);
      expect((await cache.get(`${path}?${parent.grant(['base'])}`)).body).toEqual(content);
      expect((await cache.get(`${path}?forged`)).status).toBe(403);
      expect(parent.sent(path)).toBe(before);
    });
  });

  describe('a parent under load', () => {
    const cached = async () => {
      const path = `/rhn/manager/download/busy/repodata/${count++}.xml`;
      const target = `${path}?${parent.grant(['busy'])}`;
      parent.put(path, repomd(1));
      await cache.get(target);
      return { path, target };
    };

    test.each([408, 429])('serves its copy in place of a %d', async (status) => {
      const { target } = await cached();
      parent.before = (_, response) => response.writeHead(status).end();
      expect(await cache.get(target)).toMatchObject({ cache: 'STALE', text: repomd(1) });
    });

    test.each([
      [429, () => '3'],
      [503, () => new Date(Date.now() + 4000).toUTCString()],
    ])(
      'asks nothing until the Retry-After of a %d, and tells clients when to return',
      async (status, when) => {
        const { path, target } = await cached();
        parent.put(path, repomd(2));
        parent.before = (_, response) => {
          parent.before = undefined;
          return response.writeHead(status, { 'retry-after': when() }).end();
        };
        expect(await cache.get(target)).toMatchObject({ cache: 'STALE', text: repomd(1) });
        const refused = parent.requests.length - 1;
        await eventually(async () => {
          const missing = await cache.get('/missing.rpm');
          if (missing.status !== 404)
            expect([missing.status, missing.headers['retry-after'] > 0]).toEqual([503, true]);
          expect((await cache.get(target)).text).toBe(repomd(2));
        });
        expect(parent.requests[refused + 1].at - parent.requests[refused].at).toBeGreaterThan(2900);
      },
    );
  });

  describe('a load balancer that sets a cookie', () => {
    const setCookie = (_, response) => void response.setHeader('set-cookie', 'node=a; Path=/');

    test('caches for a client that sends it back, and does not hand it out', async () => {
      parent.before = setCookie;
      const files = { '/sticky/a.rpm': 1000, '/sticky/repodata/repomd.xml': repomd(1) };
      for (const [path, content] of Object.entries(files)) {
        const body = parent.put(path, content);
        await cache.get(path, { cookie: 'node=a' });
        parent.outage = 503;
        for (const cookie of ['node=a', 'node=b'])
          expect((await cache.get(path, { cookie })).body).toEqual(body);
        parent.outage = undefined;
      }
      for (const path of ['/sticky/media.1/media', '/sticky/content'])
        expect((await cache.get(path)).headers).not.toHaveProperty('set-cookie');
      parent.put('/sticky/a.iso', 1000);
      for (const status of ['MISS', 'REVALIDATED'])
        expect((await cache.get('/sticky/a.iso')).cache).toBe(status);
    });

    test('returns it, where a redirect demands that', async () => {
      const content = parent.put('/challenge.rpm', 1000);
      parent.before = (request, response) => {
        if (request.headers.cookie === 'node=a') return false;
        setCookie(request, response);
        return response.writeHead(302, { location: request.url }).end();
      };
      expect((await cache.get('/challenge.rpm')).body).toEqual(content);
    });

    test('treats a cookie that the parent needs as a credential', async () => {
      const content = parent.put('/members/a.rpm', 1000);
      parent.before = ({ headers }, response) =>
        headers.cookie !== 'session=ann' && response.writeHead(403).end();
      for (const status of ['MISS', 'HIT'])
        expect(await cache.get('/members/a.rpm', { cookie: 'session=ann' })).toMatchObject({
          cache: status,
          body: content,
        });
      for (const headers of [{}, { cookie: 'session=eve' }])
        expect((await cache.get('/members/a.rpm', headers)).status).toBe(403);
    });
  });

  describe('two back ends that answer in turn', () => {
    const second = (answer) => {
      let turn = 0;
      parent.before = (request, response) => turn++ % 2 === 0 && answer(request, response);
    };
    const withCopy = (differences) =>
      second((request, response) => parent.sendOther(request, response, differences));

    test.each([{ etag: 'other' }, { modified: 2e12 }])(
      'learns that a file with %j is the same',
      async (differences) => {
        const path = `/twins-${count++}/repodata/primary.xml`;
        const content = parent.put(path, '<metadata/>'.padEnd(2_000_000), { etag: 'one' });
        await cache.get(path);
        parent.before = (request, response) => parent.sendOther(request, response, differences);
        await cache.get(path);
        withCopy(differences);
        for (let round = 0; round < 4; round++) {
          const reply = await cache.get(path);
          expect([reply.cache, digest(reply.body)]).toEqual(['REVALIDATED', digest(content)]);
        }
      },
    );

    test('resumes a transfer on the one that began it, or else compares all that it has', async () => {
      for (const returns of [true, false]) {
        const path = `/resumed-${count++}.rpm`;
        const content = parent.put(path, 1_000_000, { etag: 'one', holdAt: 500_000 });
        parent.before = undefined;
        const download = await cache.client.open(path);
        await eventually(() => expect(download.received).toBe(500_000));
        if (returns) withCopy({ etag: 'other' });
        else parent.files.get(path).etag = 'other';
        parent.release(path, 'cut');
        expect([await download.whole, digest(download.bytes())]).toEqual([true, digest(content)]);
      }
    });

    test('does not go back to the index of the one that lags', async () => {
      const path = '/lagging/repodata/repomd.xml';
      parent.put(path, repomd(2));
      await cache.get(path);
      let turn = 0;
      const old = { content: Buffer.from(repomd(1)), modified: 1e12 };
      parent.before = (request, response) => turn++ % 3 < 2 && parent.sendOther(request, response, old);
      for (let round = 0; round < 4; round++) expect((await cache.get(path)).text).toBe(repomd(2));
    });

    test('asks again for a listed file that one of them lacks, or has in an old version', async () => {
      const content = parent.put('/synced/a.rpm', 1000);
      const [index, list] = publishLists(parent, 'rpm', '/synced', {});
      const old = parent.files.get(list);
      publishLists(parent, 'rpm', '/synced', { 'a.rpm': content });
      await cache.get(index);
      parent.before = (request, response) => {
        if (request.url !== list) return false;
        parent.before = undefined;
        return parent.sendOther(request, response, old);
      };
      expect((await cache.get(list)).body).toEqual(parent.files.get(list).content);
      second((_, response) => response.writeHead(404).end());
      expect((await cache.get('/synced/a.rpm')).body).toEqual(content);
    });

    test('does not let the one that lags confirm a list that the index has replaced', async () => {
      const paths = publishLists(parent, 'dists', '/confirmed', {});
      for (const path of paths) await cache.get(path);
      const old = parent.files.get(paths[1]);
      publishLists(parent, 'dists', '/confirmed', { 'a.deb': Buffer.from('a') });
      await cache.get(paths[0]);
      parent.before = (request, response) =>
        request.method === 'HEAD' && parent.sendOther(request, response, old);
      expect((await cache.get(paths[1])).body).toEqual(parent.files.get(paths[1]).content);
    });

    test.each([502, 503])('asks again when one of them answers %d', async (status) => {
      const content = parent.put(`/down-${status}.rpm`, 1000);
      second((_, response) => response.writeHead(status).end());
      expect((await cache.get(`/down-${status}.rpm`)).body).toEqual(content);
    });
  });

  test.each([
    ['404, as Uyuni may', (response) => response.writeHead(404).end()],
    ['403, as a filter may', (response) => response.writeHead(403).end()],
    [
      'a byte too many',
      (response, from, { content, modified }) =>
        response
          .writeHead(206, {
            'content-range': `bytes ${from}-${content.length}/${content.length}`,
            'last-modified': new Date(modified).toUTCString(),
          })
          .end(Buffer.concat([content.subarray(from), Buffer.alloc(1)])),
    ],
  ])('a parent that answers a range with %s, resumes a transfer', async (_, answer) => {
    const path = `/ranges-${count++}.rpm`;
    const content = parent.put(path, 100_000, { holdAt: 50_000 });
    parent.before = ({ headers: { range } }, response) =>
      range && answer(response, Number(/\d+/.exec(range)[0]), parent.files.get(path));
    const download = await cache.client.open(path);
    await eventually(() => expect(download.received).toBe(50_000));
    parent.release(path, 'cut');
    expect([await download.whole, digest(download.bytes())]).toEqual([true, digest(content)]);
    expect(digest((await cache.get(path)).body)).toBe(digest(content));
  });

  describe('a filter that scans each download', () => {
    test('waits longer for one that holds back the rest until it is done', async () => {
      const content = parent.put('/scanned.rpm', 100_000);
      parent.before = (_, response) => {
        response.writeHead(200, { 'content-length': content.length }).write(content.subarray(0, 2000));
        // Longer than the cache first waits for a silent connection.
        return setTimeout(() => response.end(content.subarray(2000)), 21_000).unref();
      };
      expect(digest((await cache.get('/scanned.rpm')).body)).toBe(digest(content));
    });

    test('keeps nothing of a file that it ends early with a notice', async () => {
      const content = parent.put('/filtered/a.rpm', 100_000);
      for (const path of publishLists(parent, 'rpm', '/filtered', { 'a.rpm': content }))
        await cache.get(path);
      const cutShort = {
        content: Buffer.concat([content.subarray(0, 9000), Buffer.from('<html>Blocked')]),
        chunked: true,
      };
      parent.before = (request, response) =>
        request.url.endsWith('.rpm') && parent.sendOther(request, response, cutShort);
      expect(await (await cache.client.open('/filtered/a.rpm')).whole).toBe(false);
      parent.before = undefined;
      expect(digest((await cache.get('/filtered/a.rpm')).body)).toBe(digest(content));
    });

    test('is not misled by an ETag that it weakens', async () => {
      const path = '/weak/repodata/repomd.xml';
      parent.put(path, repomd(1), { etag: 'one' });
      await cache.get(path);
      parent.files.get(path).headers = { etag: 'W/"one-gzip"' };
      expect((await cache.get(path)).cache).toBe('REVALIDATED');
    });
  });
});
