import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { describeWithLab, eventually } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { digest, publishLists } from '../support/parent';
import { removeScratch } from '../support/shell';

const PAGE = '<!DOCTYPE html>\n<html><body>Please sign in</body></html>';
const REPOMD = '<?xml version="1.0"?>\n<repomd></repomd>';
const faultOf = (code) =>
  `<?xml version='1.0'?>\n<methodResponse>\n<fault>\n<value><struct>\n<member>\n<name>faultCode</name>\n<value><int>${code}</int></value>\n</member></struct></value></fault></methodResponse>`;
const DATED = { 'last-modified': 'Mon, 01 Jan 2024 00:00:00 GMT' };

afterAll(removeScratch);

describeWithLab('the cache', () => {
  const cache = LocalCache.forTests();
  const { parent } = cache;
  let count = 0;
  const newChannel = () => {
    const name = `channel-${count++}`;
    return { name, root: `/rhn/manager/download/${name}`, token: parent.grant([name]) };
  };

  /** Each answers 200 in the end, with something other than the file. */
  const SUBSTITUTES = {
    'a redirect to a sign-in page': (response) =>
      response.writeHead(302, { location: '/login?next=1' }).end(),
    'a redirect to a notice in plain text': (response) =>
      response.writeHead(307, { location: '/notice' }).end(),
    "a portal's page": (response) =>
      response.writeHead(200, { 'content-type': 'text/html', ...DATED }).end(PAGE),
    "a filter's page of no stated type": (response) => response.end(`\ufeff\n<!-- filter -->${PAGE}`),
    'a compressed page': (response) =>
      response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(PAGE)),
    'an error in JSON': (response) => response.end('{"error": "denied"}'),
    'a line of text': (response) => response.end('Access denied'),
    'an empty answer': (response) => response.end(),
    'an XML fault': (response) => response.writeHead(200, { 'content-type': 'text/xml' }).end(faultOf(-33)),
  };
  const substitute = (name, when?) => {
    parent.put('/login', PAGE, { headers: { 'content-type': 'text/html' } });
    parent.put('/notice', 'Blocked by policy', { headers: { 'content-type': 'text/plain' } });
    parent.before = ({ url }, response) =>
      !/^\/(login|notice)/.test(url) && (when?.(url) ?? true) && SUBSTITUTES[name](response);
  };

  describe.each(Object.keys(SUBSTITUTES))('given %s', (name) => {
    test('does not keep it as a package', async () => {
      const path = `/new-${count++}/a.rpm`;
      const content = parent.put(path, 1000);
      substitute(name);
      await cache.get(path);
      parent.before = undefined;
      expect(await cache.get(path)).toMatchObject({ cache: 'MISS', body: content });
    });

    test('goes on serving its good copies', async () => {
      const root = `/held-${count++}`;
      const [rpm, repomd] = [`${root}/a.rpm`, `${root}/repodata/repomd.xml`];
      const content = parent.put(rpm, 1000);
      parent.put(repomd, `${REPOMD} `);
      for (const path of [repomd, rpm]) await cache.get(path);
      // A new index has the package checked again.
      parent.put(repomd, REPOMD);
      await cache.get(repomd);
      substitute(name);
      expect(await cache.get(rpm)).toMatchObject({ cache: 'STALE', body: content });
      expect(await cache.get(repomd)).toMatchObject({ cache: 'STALE', text: REPOMD });
    });

    test('does not take it for a yes to a token', async () => {
      const { root, token } = newChannel();
      const [rpm, repomd] = [`${root}/getPackage/a.rpm`, `${root}/repodata/repomd.xml`];
      const content = parent.put(rpm, 1000);
      parent.put(repomd, REPOMD);
      for (const path of [repomd, rpm]) await cache.get(`${path}?${token}`);

      substitute(name, (url) => !url.endsWith(token));
      for (const method of ['HEAD', 'GET'])
        for (const path of [`${root}/media.1/media`, `${root}/getPackage/b.rpm`, repomd, rpm])
          await cache.get(`${path}?old`, {}, method);
      expect((await cache.get(`${rpm}?old`)).status).toBe(403);
      parent.outage = 503;
      expect((await cache.get(`${rpm}?old`)).status).toBe(502);
      expect((await cache.get(`${rpm}?${token}`)).body).toEqual(content);
      expect((await cache.get(`${repomd}?${token}`)).text).toBe(REPOMD);
    });
  });

  test('a token that is sent to sign in loses its access, also for an outage', async () => {
    const { root, token } = newChannel();
    const path = `${root}/repodata/repomd.xml`;
    parent.put(path, REPOMD);
    await cache.get(`${path}?${token}`);
    substitute('a redirect to a sign-in page');
    expect(await cache.get(`${path}?${token}`)).toMatchObject({
      status: 403,
      text: expect.stringContaining('/login'),
    });
    parent.outage = 503;
    expect((await cache.get(`${path}?${token}`)).status).toBe(502);
  });

  test('a 404 for a listed file does not renew a login', async () => {
    const headers = { authorization: `Basic ${btoa('ann:old')}` };
    const paths = publishLists(parent, 'flat', '/hidden', {});
    for (const path of paths) await cache.get(path, headers);
    parent.before = ({ url }, response) => url === paths[1] && response.writeHead(404).end();
    expect((await cache.get(paths[1], headers)).status).toBe(404);
  });

  test("a portal's page does not replace a script, and a page is still served as one", async () => {
    parent.put('/pub/bootstrap.sh', '#!/bin/sh\n');
    await cache.get('/pub/bootstrap.sh');
    substitute("a portal's page");
    expect((await cache.get('/pub/bootstrap.sh')).text).toBe('#!/bin/sh\n');
    for (const path of ['/pub/help', '/debian/dists/README.html'])
      expect((await cache.get(path)).text).toBe(PAGE);
  });

  test('a page for an optional file is a 404, since some sites send their home page for all that they lack', async () => {
    substitute('a redirect to a sign-in page');
    const statusOf = async (name) => (await cache.get(`/soft/${name}`)).status;
    expect([await statusOf('media.1/media'), await statusOf('repodata/repomd.xml')]).toEqual([404, 502]);
  });

  test('a page that an earlier version kept as a package is dropped at the start', async () => {
    const content = parent.put('/poisoned.rpm', PAGE.length);
    await cache.get('/poisoned.rpm');
    await cache.stop();
    const objects = join(cache.volume, 'objects');
    for (const name of readdirSync(objects, { recursive: true }).filter((each) => each.endsWith('.json'))) {
      const record = JSON.parse(readFileSync(join(objects, name), 'utf8'));
      writeFileSync(join(objects, name), JSON.stringify({ ...record, form: undefined }));
      if (record.path === '/poisoned.rpm') writeFileSync(join(objects, record.id), PAGE);
    }
    await cache.start();
    await eventually(async () => expect((await cache.get('/poisoned.rpm')).body).toEqual(content));
  });

  describe.each(['rpm', 'dists', 'flat'])('with the index of a repository of the layout %s', (layout) => {
    const read = async (paths) => {
      for (const path of paths) expect((await cache.get(path)).status).toBe(200);
    };
    const repository = async () => {
      const root = `/listed-${count++}`;
      const name = `pool/a.${layout === 'rpm' ? 'rpm' : 'deb'}`;
      const publish = (content) => publishLists(parent, layout, root, { [name]: content });
      const content = parent.put(`${root}/${name}`, 5000);
      await read(publish(content));
      return { path: `${root}/${name}`, content, publish };
    };

    test('a package with another checksum reaches no client whole, and is not kept', async () => {
      const { path, content } = await repository();
      parent.put(path, 5000);
      expect(await (await cache.client.open(path)).whole).toBe(false);
      parent.put(path, content);
      expect(await cache.get(path)).toMatchObject({ cache: 'MISS', body: content });
    });

    test('a copy with the right checksum is not replaced, until the index names another', async () => {
      const { path, content, publish } = await repository();
      await cache.get(path);
      await read(publish(content));
      const rebuilt = parent.put(path, 5000);
      expect((await cache.get(path)).body).toEqual(content);
      await read(publish(rebuilt));
      expect((await cache.get(path)).body).toEqual(rebuilt);
    });

    test('a package that was rebuilt after the index was read is served', async () => {
      const { path, publish } = await repository();
      const rebuilt = parent.put(path, 5000);
      publish(rebuilt);
      expect((await cache.get(path)).body).toEqual(rebuilt);
    });

    test('a package that is rebuilt with the same date and size is fetched again', async () => {
      const { path, publish } = await repository();
      await cache.get(path);
      const rebuilt = parent.put(path, 5000, { modified: parent.files.get(path).modified });
      await read(publish(rebuilt));
      expect((await cache.get(path)).body).toEqual(rebuilt);
    });
  });

  test('a file that is named by its checksum must have it', async () => {
    const content = gzipSync('Package: a\n');
    const path = `/hashed/dists/stable/main/binary-amd64/by-hash/SHA256/${digest(content)}`;
    parent.put(path, gzipSync('Package: b\n'));
    expect(await cache.get(path)).toMatchObject({ status: 502, text: expect.stringContaining('checksum') });
    parent.put(path, content);
    expect((await cache.get(path)).body).toEqual(content);
  });

  describe("under Uyuni's own proxy", () => {
    const channelInUse = async () => {
      const channel = newChannel();
      const [rpm, repomd] = [`${channel.root}/getPackage/a.rpm`, `${channel.root}/repodata/repomd.xml`];
      parent.put(rpm, 1000);
      parent.put(repomd, REPOMD);
      for (const path of [repomd, rpm]) await cache.get(`${path}?${channel.token}`);
      return { ...channel, rpm, repomd };
    };

    test('that has lost its parent, it serves the tokens that it knows and no other', async () => {
      const { token, rpm, repomd } = await channelInUse();
      parent.before = ({ method, url }, response) => {
        if (method === 'HEAD') return response.writeHead(200, { 'content-type': 'text/xml' }).end();
        return url.includes('?')
          ? response.writeHead(403).end()
          : response.writeHead(404, { 'x-rhn-fault-code': -1000 }).end();
      };
      for (let round = 0; round < 2; round++) {
        expect(await cache.get(`${repomd}?${token}`)).toMatchObject({ cache: 'STALE', text: REPOMD });
        for (const method of ['HEAD', 'GET'])
          expect((await cache.get(`${rpm}?forged`, {}, method)).status).toBe(403);
      }
    });

    test('a 403 for a path that it does not route leaves a good token good, and ends a revoked one', async () => {
      const { root, token, rpm } = await channelInUse();
      parent.before = ({ url }, response) => url.includes('/media.1/') && response.writeHead(403).end();
      const ask = async (path) => (await cache.get(`${path}?${token}`)).status;
      expect(await ask(`${root}/media.1/media`)).toBe(403);
      parent.outage = 503;
      expect([
        await ask(rpm),
        await ask(`${root}/repodata/repomd.xml`),
        await ask(`${root}/media.1/media`),
      ]).toEqual([200, 200, 404]);

      parent.outage = undefined;
      parent.tokens.delete(token);
      await ask(`${root}/media.1/media`);
      parent.outage = 503;
      expect(await ask(`${root}/repodata/repomd.xml`)).toBe(502);
    });

    test('its own cache is told to check metadata', async () => {
      const { repomd } = await channelInUse();
      expect(parent.asked(repomd, 'GET')[0].headers['cache-control']).toBe('max-age=0');
    });
  });

  describe('a Content-Encoding', () => {
    const list = Buffer.from('Package: a\nFilename: a.deb\n');
    const packed = gzipSync(list);

    test.each([
      ['that only names the compression of a .gz', 'Packages.gz', packed, 'x-gzip', packed],
      ['on a .gz that was compressed again', 'Packages.gz', gzipSync(packed), 'gzip', packed],
      ['on a plain file', 'Packages', packed, 'gzip', list],
      ['of brotli', 'Packages', brotliCompressSync(list), 'br', list],
      ['on a file named by its checksum', `dists/by-hash/SHA256/${digest(packed)}`, packed, 'x-gzip', packed],
      ['that is untrue', 'Packages', list, 'gzip', list],
      ['that is no encoding', 'Packages', list, 'UTF-8', list],
    ])('%s gives the file as it was published, also in an outage', async (_, name, sent, encoding, body) => {
      const path = `/encoded-${count++}/${name}`;
      parent.put(path, sent, { headers: { 'content-encoding': encoding } });
      for (const status of ['MISS', 'REVALIDATED', 'STALE']) {
        if (status === 'STALE') parent.outage = 503;
        const reply = await cache.get(path);
        expect([reply.cache, reply.body, reply.headers['content-encoding']]).toEqual([
          status,
          body,
          undefined,
        ]);
      }
    });

    test('does not stop a package from resuming', async () => {
      const content = parent.put('/encoded.rpm', 300_000);
      parent.put('/encoded.rpm', gzipSync(content), {
        headers: { 'content-encoding': 'gzip' },
        holdAt: 200_000,
      });
      const download = await cache.client.open('/encoded.rpm');
      await eventually(() => expect(download.received).toBeGreaterThan(100_000));
      parent.release('/encoded.rpm', 'cut');
      expect([await download.whole, digest(download.bytes())]).toEqual([true, digest(content)]);
    });
  });

  describe.each([
    ['a package', 'a.rpm', {}],
    ['a package of no stated size', 'a.rpm', { chunked: true }],
    ['metadata', 'repodata/a.xml.zck', {}],
    ['metadata of no stated size', 'repodata/a.xml.zck', { chunked: true }],
    ['another file', 'a.iso', {}],
    ['a file that may not be cached', 'a.iso', { modified: undefined }],
    ['such a file from a parent that ignores ranges', 'a.iso', { modified: undefined, ranges: false }],
  ])('a range past the end of %s', (_, name, options) => {
    test.each(['bytes=1000-', 'bytes=1000-1999', 'bytes=5000-', 'bytes=2000-2100,3000-'])(
      'gets 416: %s',
      async (range) => {
        const path = `/range-${count++}/${name}`;
        parent.put(path, 1000, options);
        for (let round = 0; round < 3; round++) {
          const { status, headers } = await cache.get(path, { range });
          expect([round, status, headers['content-range']]).toEqual([round, 416, 'bytes */1000']);
        }
      },
    );
  });
});
