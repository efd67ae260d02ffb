import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../adapters/system/ports';
import { describeWithLab, eventually } from '../support/conditions';
import { LocalMirror } from '../support/local-mirror';
import { INDEX, layerOf, MANIFEST, TestRegistry } from '../support/registry';
import { removeScratch, scratch } from '../support/shell';

const [KiB, MiB] = [1024, 1024 * 1024];

afterAll(removeScratch);

describeWithLab('a mirror of registries that need no login', () => {
  const [registry, redirecting] = [new TestRegistry('none'), new TestRegistry('none')];
  const named = () => [`corp=${registry.url}`, `docker.io=${registry.url}`, `cloud=${redirecting.url}/shop`];
  const mirror = LocalMirror.of([registry, [redirecting, { redirects: true }]], named);

  async function pushed(repository: string, size = 10 * KiB, to = registry) {
    const layer = await layerOf(size);
    const image = await to.push(repository, '1', [layer]);
    return {
      image,
      layer,
      blob: `/v2/corp/${repository}/blobs/${layer.digest}`,
      tag: `/v2/corp/${repository}/manifests/1`,
    };
  }

  function held() {
    let release;
    registry.interruption = { after: 200 * KiB, hold: new Promise((resolve) => (release = resolve)) };
    return release;
  }

  test('fetches an image once, and checks its tag by HEAD at each pull', async () => {
    const { image, tag } = await pushed('shop/pos');
    expect(await mirror.pull('corp/shop/pos', '1', image)).toEqual(['MISS', 'MISS', 'MISS']);
    registry.reset();
    expect(await mirror.pull('corp/shop/pos', '1', image)).toEqual(['REVALIDATED', 'HIT', 'HIT']);
    expect(registry.seen.filter(({ url }) => url !== '/v2/')).toMatchObject([
      { method: 'HEAD', url: '/v2/shop/pos/manifests/1' },
    ]);
    expect((await mirror.get(tag, {}, 'HEAD')).headers).toMatchObject({
      'content-type': MANIFEST,
      'content-length': String(image.bytes.length),
      'docker-content-digest': image.digest,
    });

    const moved = (await pushed('shop/pos')).image;
    expect(await mirror.pull('corp/shop/pos', '1', moved)).toEqual(['MISS', 'MISS', 'MISS']);
    await registry.call('DELETE', 'shop/pos', `/v2/shop/pos/manifests/${moved.digest}`);
    expect(await mirror.get(tag)).toMatchObject({
      status: 404,
      text: expect.stringContaining('MANIFEST_UNKNOWN'),
    });
    registry.isCut = true;
    expect((await mirror.get(tag)).status).toBe(502);
  });

  test("takes containerd's ns, and Docker's names for Docker Hub", async () => {
    const { image } = await pushed('library/nginx');
    const { host } = new URL(registry.url);
    for (const name of ['library/nginx', 'docker.io/nginx', 'docker.io/library/nginx'])
      expect((await mirror.get(`/v2/${name}/manifests/1`)).body).toEqual(image.bytes);
    for (const ns of [host, 'docker.io'])
      expect((await mirror.get(`/v2/library/nginx/manifests/1?ns=${encodeURIComponent(ns)}`)).body).toEqual(
        image.bytes,
      );
    expect(await mirror.get('/v2/library/nginx/manifests/1?ns=other.test')).toMatchObject({
      status: 404,
      text: expect.stringContaining('mirrors no registry that has other.test/library/nginx'),
    });
  });

  test('is read-only, and leaves other paths to the parent', async () => {
    const { tag, blob } = await pushed('read/only');
    await mirror.get(blob);
    registry.reset();
    for (const [method, path] of [
      ['POST', '/v2/corp/read/only/blobs/uploads/'],
      ['PUT', tag],
      ['DELETE', blob],
      ['GET', '/v2/_catalog'],
    ])
      expect(await mirror.get(path, {}, method)).toMatchObject({
        status: 405,
        text: expect.stringContaining('UNSUPPORTED'),
      });
    expect((await mirror.get('/v2/cloud/shop/%2e%2e/other/manifests/1')).status).toBe(400);
    expect((await mirror.get('/v2/library/beachhead-node/manifests/1')).text).toContain('never pulled');
    expect([...registry.requestsFor('/read/'), ...registry.requestsFor('beachhead', 'HEAD')]).toEqual([]);
    mirror.parent.before = (_, response) => Boolean(response.end('of the parent'));
    expect((await mirror.get('/v2/notes.txt')).text).toBe('of the parent');
    mirror.parent.before = undefined;
  });

  test('lists tags, a page at a time', async () => {
    for (const tag of ['1', '2.rpm']) await registry.push('listed', tag, []);
    expect(JSON.parse((await mirror.get('/v2/corp/listed/tags/list')).text).tags.sort()).toEqual([
      '1',
      '2.rpm',
    ]);
    expect((await mirror.get('/v2/corp/listed/manifests/2.rpm')).headers['content-type']).toBe(MANIFEST);
    // This docker-registry sends all tags at once.
    registry.before = (_, response) =>
      void response.setHeader('link', '</v2/listed/tags/list?n=1&last=1>; rel="next"');
    const { headers } = await mirror.get('/v2/corp/listed/tags/list?n=1&other=x');
    expect(headers.link).toBe('</v2/corp/listed/tags/list?n=1&last=1>; rel="next"');
    expect(registry.requestsFor('tags/list').at(-1).url).toBe('/v2/listed/tags/list?n=1');
  });

  test.each(['tags/list', `referrers/sha256:${'0'.repeat(64)}`])(
    'passes on no page in place of %s',
    async (target) => {
      registry.before = (_, response) =>
        Boolean(response.writeHead(200, { 'content-type': 'text/html' }).end('<h1>The router</h1>'));
      const { status, text } = await mirror.get(`/v2/corp/listed/${target}`);
      expect([status, text]).toEqual([502, expect.stringContaining('sends something else')]);
    },
  );

  test('sends a crowd one transfer as it arrives, with ranges', async () => {
    const { layer, blob } = await pushed('crowd', 2 * MiB);
    expect((await mirror.get(blob, {}, 'HEAD')).headers['content-length']).toBe(String(layer.bytes.length));
    expect(registry.requestsFor(layer.digest)).toEqual([]);
    const release = held();
    const downloads = await Promise.all(Array.from({ length: 20 }, () => mirror.client.open(blob)));
    await eventually(() => expect(downloads.every(({ received }) => received > 0)).toBe(true));
    expect(await mirror.get(blob, { range: 'bytes=10-19' })).toMatchObject({
      status: 206,
      body: layer.bytes.subarray(10, 20),
    });
    release();
    for (const { whole, bytes } of downloads)
      expect([await whole, bytes().equals(layer.bytes)]).toEqual([true, true]);
    expect(registry.sent.get(layer.digest)).toBe(layer.bytes.length);

    expect(await mirror.get(blob, { range: 'bytes=-5' })).toMatchObject({
      status: 206,
      cache: 'HIT',
      body: layer.bytes.subarray(-5),
    });
    expect((await mirror.get(blob, { range: `bytes=${3 * MiB}-` })).status).toBe(416);
  });

  test('resumes a layer after a broken connection, and after a restart', async () => {
    const broken = await pushed('broken', MiB);
    registry.interruption = { after: 300 * KiB };
    expect((await mirror.get(broken.blob)).body.equals(broken.layer.bytes)).toBe(true);
    expect(registry.sent.get(broken.layer.digest)).toBeLessThan(1.2 * MiB);

    const { layer, blob } = await pushed('restarted', MiB);
    held();
    const download = await mirror.client.open(blob);
    await eventually(() => expect(download.received).toBeGreaterThanOrEqual(200 * KiB));
    await mirror.restart();
    expect((await mirror.get(blob)).body.equals(layer.bytes)).toBe(true);
    expect(registry.sent.get(layer.digest)).toBe(layer.bytes.length + 4096);
  });

  test.each([
    ['that fits', 100 * KiB, 'MISS'],
    ['that is larger than the cache', 3 * MiB, 'BYPASS'],
  ])('neither keeps nor completes a damaged layer %s', async (_, size, status) => {
    const small = Object.assign(new LocalMirror(), {
      parentUrl: mirror.parentUrl,
      settings: { capacity: 2 * MiB },
    });
    await small.mirroring([`corp=${registry.url}`]).start();
    try {
      const { layer, blob } = await pushed('damaged', size);
      const hex = layer.digest.slice(7);
      const file = join(registry.folder, 'docker/registry/v2/blobs/sha256', hex.slice(0, 2), hex, 'data');
      writeFileSync(file, readFileSync(file).fill(0, 5000, 5010));
      expect(
        await small.client.open(blob).then(
          ({ whole }) => whole,
          () => false,
        ),
      ).toBe(false);
      writeFileSync(file, layer.bytes);
      const { cache, body } = await small.get(blob);
      expect([cache, body.equals(layer.bytes)]).toEqual([status, true]);
      expect((await small.get(blob, { range: 'bytes=1-4' })).body).toEqual(layer.bytes.subarray(1, 5));

      // Layers take the room of what was used longest ago.
      for (const name of ['one', 'two', 'three']) await small.get((await pushed(name, 900 * KiB)).blob);
      expect((await small.ask('report', { since: 0 })).cache).toEqual({
        files: 2,
        usedBytes: expect.any(Number),
      });
    } finally {
      await small.stop();
    }
  });

  test('keeps one copy of a layer, and serves it only in repositories that have it', async () => {
    const { layer, blob } = await pushed('first');
    await registry.push('second', '1', [layer]);
    await mirror.get(blob);
    expect((await mirror.get(blob.replace('first', 'second'))).cache).toBe('REVALIDATED');
    expect((await mirror.get(blob.replace('first', 'crowd'))).text).toContain('BLOB_UNKNOWN');
    expect(registry.sent.get(layer.digest)).toBe(layer.bytes.length);
  });

  test("follows redirects to a blob store, and mirrors only what the URL's path covers", async () => {
    const { image, layer } = await pushed('shop/pos', 10 * KiB, redirecting);
    await Promise.all(['shop/till', 'shopping'].map((name) => redirecting.push(name, '1', [layer])));
    expect(await mirror.pull('cloud/shop/pos', '1', image)).toEqual(['MISS', 'MISS', 'MISS']);
    expect(redirecting.seen.filter(({ at }) => at === 'blob store')).toHaveLength(2);
    // The store refuses HEAD.
    expect((await mirror.get(`/v2/cloud/shop/till/blobs/${layer.digest}`)).cache).toBe('REVALIDATED');
    expect((await mirror.get('/v2/cloud/shopping/manifests/1')).status).toBe(404);
    expect(redirecting.requestsFor('shopping', 'HEAD')).toEqual([]);
  });

  test('finds the digest of a tag where HEAD fails, and takes no page for a manifest', async () => {
    const { image, tag } = await pushed('headless');
    registry.before = ({ method }, response) => method === 'HEAD' && Boolean(response.writeHead(405).end());
    expect((await mirror.get(tag)).body).toEqual(image.bytes);
    registry.before = (_, response) =>
      Boolean(response.setHeader('content-type', 'text/html').end('<html>Sign in'));
    expect(await mirror.get(tag)).toMatchObject({ cache: 'STALE', body: image.bytes });
    expect((await mirror.get(tag.replace(/1$/, '2'))).status).toBe(502);
  });

  test('serves what it last saw in an outage, after a restart too, and reports the outage', async () => {
    const { image, layer } = await pushed('outage');
    const sibling = await registry.push('sibling', '1', [layer]);
    await mirror.pull('corp/outage', '1', image);
    // This host has the layer already, and so does not ask for it.
    await mirror.pull('corp/sibling', '1', { ...sibling, layers: [] });
    registry.isCut = true;
    await mirror.restart();
    const fromCache = expect.stringMatching(/HIT|STALE/);
    expect(await mirror.pull('corp/outage', '1', image)).toEqual(['STALE', fromCache, fromCache]);
    expect(await mirror.pull('corp/sibling', '1', sibling)).toEqual(['STALE', fromCache, 'STALE']);
    const problem = `The registry ${new URL(registry.url).host} cannot be reached`;
    expect(await mirror.get('/v2/corp/outage/manifests/2')).toMatchObject({
      status: 502,
      text: expect.stringContaining(problem),
    });
    expect((await mirror.ask('conditions', {})).faults.registry).toContain(problem);
  });

  test('keeps images under a new parent, and serves a tag no longer than the offline period', async () => {
    const { image } = await pushed('lasting');
    const own = Object.assign(new LocalMirror(), { parentUrl: mirror.parentUrl, settings: { offline: 1 } });
    await own.mirroring([`corp=${registry.url}`]).start();
    try {
      await own.pull('corp/lasting', '1', image);
      own.parentUrl += '/other';
      await own.restart();
      expect(await own.pull('corp/lasting', '1', image)).toEqual(['REVALIDATED', 'HIT', 'HIT']);
      registry.isCut = true;
      expect(await own.pull('corp/lasting', '1', image)).toEqual([502, 'HIT', 'HIT']);
    } finally {
      await own.stop();
    }
  });

  test("goes through the site's HTTP proxy", async () => {
    const { image } = await pushed('shop/proxied', 10 * KiB, redirecting);
    const [port, file] = [await freePort(), join(scratch(), 'tinyproxy.conf')];
    writeFileSync(file, `Port ${port}\nListen 127.0.0.1\nBasicAuth ann secret\n`);
    const tinyproxy = spawn('tinyproxy', ['-d', '-c', file], { stdio: 'ignore' });
    const settings = { httpProxy: `http://ann:secret@127.0.0.1:${port}` };
    const own = Object.assign(new LocalMirror(), { parentUrl: mirror.parentUrl, settings });
    await own.mirroring([`cloud=${redirecting.url}`]).start();
    try {
      await eventually(async () =>
        expect(await own.pull('cloud/shop/proxied', '1', image)).not.toContain(502),
      );
      const ways = redirecting
        .requestsFor(image.layers[0].digest.slice(7))
        .map(({ at, headers }) => [at, headers.via]);
      expect(ways).toEqual(
        ['registry', 'blob store'].map((at) => [at, expect.stringContaining('tinyproxy')]),
      );
    } finally {
      tinyproxy.kill();
      await own.stop();
    }
  });

  describe('warming', () => {
    const job = (images: string[], more = {}) => ({ repos: images.map((each) => `image:${each}`), ...more });

    test('states the bytes, and then fetches one platform of an index for a pull in an outage', async () => {
      const [shared, ...own] = await Promise.all([100, 200, 300].map((size) => layerOf(size * KiB)));
      const amd = await registry.push('multi', undefined, [shared, own[0]]);
      const arm = await registry.push('multi', undefined, [shared, own[1]], 'arm64');
      const index = await registry.pushIndex('multi', '1', [amd, arm]);
      const sizeOf = (...parts) => parts.reduce((sum, { bytes }) => sum + bytes.length, 0);

      expect(await mirror.ask('survey', job(['corp/multi:1']))).toMatchObject({
        missingFiles: 5,
        missingBytes: sizeOf(shared, ...own, amd.config, arm.config),
      });
      expect(registry.requestsFor('/blobs/')).toEqual([]);
      const forArm = job([`${new URL(registry.url).host}/multi:1`], { architectures: ['aarch64'] });
      expect(await mirror.ask('fill', forArm)).toMatchObject({ missingFiles: 0, failures: [] });
      expect(registry.requestsFor('/blobs/')).toHaveLength(3);

      registry.isCut = true;
      expect(await mirror.get('/v2/corp/multi/manifests/1')).toMatchObject({
        body: index.bytes,
        headers: { 'content-type': INDEX },
      });
      expect(await mirror.pull('corp/multi', arm.digest, arm)).toEqual(
        Array(4).fill(expect.stringMatching(/HIT|STALE/)),
      );
    });

    test('keeps to the cap, stops when the window closes, and resumes in the next', async () => {
      const { layer } = await pushed('paced', 8 * MiB);
      const fetched = async () => (await mirror.ask('report', { since: 0 })).counters.fetchedBytes;
      const before = await fetched();
      // At this rate the layer would take a minute. Each try is a short window.
      await eventually(async () => {
        const capped = job(['proxy.test/corp/paced:1'], { bandwidth: '1Mbit', until: Date.now() + 1000 });
        const { missingBytes } = await mirror.ask('fill', capped);
        expect([missingBytes, (await fetched()) - before > 20 * KiB]).toEqual([layer.bytes.length, true]);
      });
      expect(await mirror.ask('fill', job(['corp/paced:1']))).toMatchObject({ missingFiles: 0 });
      expect(registry.requestsFor(layer.digest).at(-1).headers.range).toMatch(/^bytes=[1-9]/);
      expect((await mirror.get(`/v2/corp/paced/blobs/${layer.digest}`)).body.equals(layer.bytes)).toBe(true);
    });

    test.each([
      [job(['corp/multi:9']), 'has no 9 in multi'],
      [job(['quay.test/multi:1']), 'mirrors no registry that has quay.test/multi:1'],
      [job(['corp/multi:1'], { architectures: ['s390x'] }), 'has no image for Linux on s390x'],
    ])('fails for %j', async (asked, reason) => {
      expect(await mirror.ask('fill', asked)).toEqual({
        code: expect.stringMatching(/ParentRefused|InvalidInput/),
        message: expect.stringContaining(reason),
      });
    });
  });

  test("purges one repository's parts", async () => {
    const [kept, dropped] = [await pushed('kept'), await pushed('dropped')];
    for (const [name, { image }] of Object.entries({ kept, dropped }))
      await mirror.pull(`corp/${name}`, '1', image);
    expect((await mirror.get(dropped.blob)).cache).toBe('HIT');
    expect((await mirror.ask('purge', { path: '/v2/corp/dropped' })).files).toBe(4);
    expect([(await mirror.get(kept.blob)).cache, (await mirror.get(dropped.blob)).cache]).toEqual([
      'HIT',
      'MISS',
    ]);
  });

  test('passes on a 429, and asks nothing more until its Retry-After', async () => {
    const { image, tag } = await pushed('limited');
    await mirror.pull('corp/limited', '1', image);
    registry.before = (_, response) => Boolean(response.writeHead(429, { 'retry-after': 600 }).end());
    expect((await mirror.get(tag)).cache).toBe('STALE');
    registry.reset();
    const { status, headers, text } = await mirror.get('/v2/corp/limited/manifests/2');
    expect([status, text]).toEqual([429, expect.stringContaining('TOOMANYREQUESTS')]);
    expect(Number(headers['retry-after'])).toBeGreaterThan(300);
    expect(registry.seen).toEqual([]);
  });
});
