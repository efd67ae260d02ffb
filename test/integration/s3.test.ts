import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { readWhole } from '../../adapters/store/object-store';
import { S3Store } from '../../adapters/store/s3-store';
import { ROOT } from '../../adapters/system/installation';
import { describeWithS3 } from '../support/conditions';
import { MINIO_REGION, startMinio } from '../support/minio';
import { startS3, stopEverything, TestServer } from '../support/server';

const POLICY = readFileSync(join(ROOT, 'infra/s3-policy.json'), 'utf8');
const without = (right: string) => POLICY.replace(right, 's3:GetObjectTagging');
const TEXT = Buffer.from('0123456789');

const storeWith = (settings, changes = {}) =>
  new S3Store({
    presign: true,
    secretAccessKey: readFileSync(settings.secretAccessKeyFile, 'utf8'),
    ...settings,
    ...changes,
  });

afterAll(stopEverything);

describeWithS3('the store', () => {
  const settings = {};
  let minio;
  beforeAll(async () => {
    [settings.Garage, minio] = await Promise.all([startS3(), startMinio()]);
    settings.MinIO = await minio.grant('least', POLICY);
  });

  describe.each(['Garage', 'MinIO'])('on %s', (name) => {
    test('writes, reads by range, dates, lists and deletes', async () => {
      const store = storeWith(settings[name], { prefix: 'one' });
      expect([await store.open('a/b'), await store.writtenAt('a/b')]).toEqual([undefined, undefined]);
      await store.write('a/b', TEXT, createHash('sha256').update(TEXT).digest('hex'));
      await store.write('a/empty', Buffer.alloc(0));
      const { content, size } = await store.open('a/b', 2, 4);
      expect([String(await buffer(content)), size]).toEqual(['234', 10]);
      expect(await store.writtenAt('a/empty')).toEqual(expect.any(Date));

      const before = (await store.versions('a/')).get('a/b');
      await store.write('a/b', Buffer.from('other'));
      const after = (await store.versions('a/')).get('a/b');
      expect(after).not.toBe(before);
      const opened = await store.open('a/b');
      opened.content.destroy();
      expect(opened.version).toBe(after);
      await store.delete('a/b');
      await store.delete('a/b');
      expect([await store.list('a/'), await store.open('a/b')]).toEqual([['a/empty'], undefined]);
    });

    test.each([100, 11 * 2 ** 20])('takes a stream of %i bytes', async (size) => {
      const [store, bytes] = [storeWith(settings[name]), randomBytes(size)];
      await store.write('stream', Readable.from([bytes]));
      expect(bytes.equals(await readWhole(store, 'stream'))).toBe(true);
    });

    test('gives the reason for a refusal, even of a HEAD, and does not have it retried', async () => {
      const store = storeWith(settings[name], { secretAccessKey: 'wrong' });
      for (const call of [() => store.writtenAt('a'), () => store.list('a/')])
        await expect(call()).rejects.toMatchObject({
          transient: false,
          message: expect.stringMatching(/signature/i),
        });
    });
  });

  test('has an outage retried', async () => {
    const store = storeWith(settings.MinIO, { endpoint: 'http://127.0.0.1:1' });
    await expect(store.writtenAt('a')).rejects.toMatchObject({ code: 'Unavailable' });
  });

  test('names the right that is missing', async () => {
    await storeWith(settings.MinIO).write('there', TEXT);
    const store = storeWith(await minio.grant('idle', POLICY.replaceAll('BUCKET', 'another')));
    const calls = {
      's3:GetObject': () => store.writtenAt('there'),
      's3:PutObject': () => store.write('there', TEXT),
      's3:DeleteObject': () => store.delete('there'),
      's3:ListBucket': () => store.list('a/'),
    };
    for (const [right, call] of Object.entries(calls))
      await expect(call()).rejects.toMatchObject({
        code: 'Misconfigured',
        message: expect.stringContaining(right),
      });
  });

  test('takes its region from AWS_REGION if the settings have none, and names a wrong one', async () => {
    const list = () => storeWith(settings.MinIO, { region: undefined }).list('none/');
    const before = process.env.AWS_REGION;
    try {
      process.env.AWS_REGION = MINIO_REGION;
      expect(await list()).toEqual([]);
      process.env.AWS_REGION = 'ap-south-1';
      await expect(list()).rejects.toThrow(/eu-central-1.*Set s3.region/);
    } finally {
      process.env.AWS_REGION = before ?? '';
    }
  });

  // MinIO checks a checksum that is sent. Unlike AWS, it does not insist on one under a default retention.
  test('sends a checksum with every write, as Object Lock needs', async () => {
    const writes = [];
    const front = createServer((asked, answer) => {
      const { method, url, headers } = asked;
      if (method === 'PUT') writes.push('content-md5' in headers);
      const passed = request(settings.MinIO.endpoint + url, { method, headers }, (reply) =>
        reply.pipe(answer.writeHead(reply.statusCode, reply.headers)),
      );
      asked.pipe(passed);
    });
    await once(front.listen(0, '127.0.0.1'), 'listening');
    try {
      const store = storeWith(settings.MinIO, { endpoint: `http://127.0.0.1:${front.address().port}` });
      for (const content of [TEXT, Readable.from([TEXT]), Readable.from([randomBytes(6 * 2 ** 20)])])
        await store.write('checked', content);
    } finally {
      front.close().closeAllConnections();
    }
    expect(writes).toEqual([true, true, true, true]);
  });

  test('runs a fleet with the least policy, and fails an operation that a lost right holds up', async () => {
    const s3 = { ...(await minio.grant('fleet', POLICY)), prefix: 'fleet' };
    const server = await new TestServer({ s3, parent: { server: 'up.example.com' } }).start();
    await server.json('proxy', 'add', 'proxy.example.com');
    expect((await server.json('doctor')).filter(({ state }) => state === 'failed')).toEqual([]);

    await minio.admin('admin', 'policy', 'detach', 's3', 'fleet', '--user', 'fleet');
    await minio.grant('fleet', without('s3:DeleteObject'));
    expect(await server.cli(['proxy', 'remove', 'proxy.example.com'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('need the right s3:DeleteObject'),
    });
  });
});
