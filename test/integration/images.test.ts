import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { sha256 } from '../../adapters/pki/digest';
import { eventually } from '../support/conditions';
import { imageArchive } from '../support/image-archives';
import { PROXY_SETTINGS, proxyHost } from '../support/proxy-host';
import { stopEverything, TestServer } from '../support/server';
import { outcomeOf, succeeded } from '../support/shell';
import type { WorkingNode } from '../support/working-node';

const LONG_AGO = '2020-01-02T03:04:05.000Z';

let server: TestServer, host: WorkingNode;
beforeAll(async () => {
  server = await new TestServer({ parent: PROXY_SETTINGS.parent }).start();
  host = await proxyHost(server, 'n1');
});
afterAll(async () => {
  await host.switchOff();
  await stopEverything();
});

const inStore = (key: string) => join(server.data, 'store', key);
const objects = () => readdirSync(inStore('image-archives'));
const push = async (...archives) => server.cli(['image', 'push', ...(await Promise.all(archives))]);

describe('an image for two platforms', () => {
  const fetched = async (path: string) =>
    (await outcomeOf(['curl', '-sk', `https://${server.local.info.gateway[0]}/v1/${path}`])).stdout;

  test("is listed once, and a joining host gets its own platform's or a refusal", async () => {
    const [amd64, arm64] = await Promise.all(
      ['amd64', 'arm64'].map((each) => imageArchive('node', 'one', each, [each])),
    );
    succeeded(await push(amd64));
    expect(await fetched('worker-image?architecture=arm64')).toContain('image push --platform linux/arm64');

    succeeded(await push(arm64));
    expect(await server.json('image', 'list')).toMatchObject([
      { role: 'node', platforms: ['linux/amd64', 'linux/arm64'] },
    ]);
    for (const [query, archive] of [
      ['', amd64],
      ['?architecture=amd64', amd64],
      ['?architecture=arm64', arm64],
    ]) {
      const [, digest] = (await fetched(`worker-image${query}`)).split(' ');
      expect([digest, await fetched(`images/${digest}`)]).toEqual([
        sha256(readFileSync(archive)),
        readFileSync(archive, 'utf8'),
      ]);
    }
    expect(await fetched('worker-image?architecture=arm')).toContain('runs on amd64 and arm64 only');
  });

  test('is not written again by a second push', async () => {
    const times = () => objects().map((name) => statSync(inStore(`image-archives/${name}`)).mtimeMs);
    const before = times();
    expect(succeeded(await push(imageArchive('node', 'one', 'arm64', ['arm64'])))).toContain(
      'had these already',
    );
    expect(times()).toEqual(before);
  });

  test('is replaced on both by a new tag, with a warning for the platform that is left without', async () => {
    expect((await push(imageArchive('node', 'two', 'arm64', ['new']))).stderr).toContain(
      'Nodes on linux/amd64 get no node image',
    );
    expect(await push(imageArchive('node', 'two', 'amd64', ['new']))).toMatchObject({
      status: 0,
      stderr: '',
    });
    // Workers of release 1 take the first.
    expect((await server.json('image', 'list'))[0].platforms).toEqual(['linux/amd64', 'linux/arm64']);
  });
});

describe('garbage collection', () => {
  const collect = () => server.execute('collectGarbage');
  const backdate = (key: string) =>
    writeFileSync(inStore(key), JSON.stringify({ ...JSON.parse(server.file(`store/${key}`)), at: LONG_AGO }));
  const keysUnder = (folder: string) =>
    server
      .storedFiles()
      .map((file) => file.slice(inStore('').length + 1))
      .filter((key) => key.startsWith(folder));

  test('has a daily Schedule, on a Temporal that keeps histories for 30 days', async () => {
    await server.withTemporal(async (client) => {
      expect((await client.schedule.getHandle('collectGarbage').describe()).spec.intervals).toMatchObject([
        { every: 86_400_000 },
      ]);
      const { config } = await client.workflowService.describeNamespace({ namespace: 'default' });
      expect(Number(config.workflowExecutionRetentionTtl.seconds)).toBe(30 * 86_400);
    });
  });

  test('deletes an image once it has been out of use for long enough, and keeps what a proxy still runs', async () => {
    succeeded(await push(imageArchive('proxy', 'one', 'amd64', ['base', 'one'])));
    await server.json('proxy', 'add', 'proxy.example.com', '--node', 'n1');
    succeeded(await push(imageArchive('proxy', 'two', 'amd64', ['base', 'two'])));
    const collectTwice = async () => {
      expect(await collect()).toMatchObject({ imageObjects: 0 });
      keysUnder('unused-images/').forEach(backdate);
      return (await collect()).imageObjects;
    };
    // The archive, the index and the layer of the first node image, on each platform.
    expect(await collectTwice()).toBe(6);

    await server.json('proxy', 'set', 'proxy.example.com');
    expect(await collectTwice()).toBe(3);
    expect([objects().length, keysUnder('unused-images/')]).toEqual([9, []]);
    await server.keepHistory('collect-garbage', await server.lastOf('collectGarbage'));
  });

  test('deletes old audit entries and revocations, but none of an identity that is still on record', async () => {
    for (const fqdn of ['gone.example.com', 'revoked.example.com', 'recent.example.com'])
      await server.json('proxy', 'add', fqdn);
    await server.json('proxy', 'remove', 'gone.example.com');
    await server.json('cert', 'revoke', 'revoked.example.com');
    keysUnder('revocations/').forEach(backdate);
    await server.json('proxy', 'remove', 'recent.example.com');
    const listOnNode = () =>
      JSON.parse(readFileSync(join(host.volume.directory, 'revocation-list.json'), 'utf8')).version;
    await host.checkIn();
    expect(listOnNode().number).toBe(3);
    const [entries, old] = [keysUnder('audit/'), inStore('audit/2020-01/20200102T030405000Z-1')];
    mkdirSync(dirname(old));
    writeFileSync(old, server.file(`store/${entries[0]}`));

    expect(await collect()).toEqual({ imageObjects: 0, revocations: 1, auditEntries: 1, warnings: [] });
    expect(keysUnder('revocations/').map((key) => key.split('/')[2])).toEqual([
      'recent.example.com',
      'revoked.example.com',
    ]);
    expect(keysUnder('audit/')).toEqual(expect.arrayContaining(entries));
    // A node that kept the longer list would never take another, and would bring the entry back after a restore.
    await eventually(async () => {
      await host.checkIn();
      expect(listOnNode().number).toBe(2);
    });
  });

  test('deletes no image while a damaged record might name one', async () => {
    succeeded(await push(imageArchive('proxy', 'three', 'amd64', ['base', 'three'])));
    writeFileSync(inStore('proxies/proxy.example.com'), '{');
    expect((await collect()).warnings).toEqual([expect.stringContaining('proxies/proxy.example.com')]);
    expect(keysUnder('unused-images/')).toEqual([]);
  });
});
