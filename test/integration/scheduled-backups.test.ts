import { generateIdentity, identityToRecipient } from 'age-encryption';
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { MasterKey } from '../../adapters/pki/sealing';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { Fleet } from '../../adapters/store/fleet';
import { readWhole } from '../../adapters/store/object-store';
import { S3Store } from '../../adapters/store/s3-store';
import { settings } from '../../model/settings';
import { ScheduledBackups } from '../../services/fleet/scheduled-backups';
import { describeWithS3, eventually } from '../support/conditions';
import { startS3, stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { NEVER } from '../support/site';

const PARENT = { server: 'up.example.com' };

afterAll(stopEverything);

function fileWith(content: string | Buffer) {
  const path = join(scratch(), 'file');
  writeFileSync(path, content);
  return path;
}

const noteOf = (server: TestServer) => JSON.parse(server.file('store/backups/schedule'));

describe('backups into a folder, encrypted to a public key', () => {
  const folder = scratch();
  let server: TestServer, identity: string, recipient: string, own: string;
  const backUp = () => server.execute('backUpServer', {});
  const files = () => readdirSync(join(folder, own)).map((name) => join(own, name));

  beforeAll(async () => {
    identity = await generateIdentity();
    recipient = await identityToRecipient(identity);
    server = await new TestServer({
      parent: PARENT,
      backup: { folder, keep: 2, recipients: recipient },
    }).start();
  });

  test('begin at once, under a daily Schedule', async () => {
    const id = await server.lastOf('backUpServer');
    await server.keepHistory('back-up-server', id);
    own = dirname(noteOf(server).lastSuccess.file);
    expect(files()).toHaveLength(1);
    const { spec } = await server.withTemporal((client) =>
      client.schedule.getHandle('backUpServer').describe(),
    );
    expect(spec.intervals).toMatchObject([{ every: 86_400_000 }]);
  });

  test('restore with the secret key, and put no secret in a history', async () => {
    await server.execute('onboardProxy', { fqdn: 'one.test' });
    const { file } = await server.json('server', 'backup-now');
    const next = new TestServer();
    await next.json('server', 'restore', join(folder, file), '--identity', fileWith(identity));
    for (const name of ['master.key', 'store/proxies/one.test'])
      expect(next.file(name)).toBe(server.file(name));
    expect(JSON.stringify(await server.allHistories())).not.toContain(server.file('master.key').trim());
  });

  test("are pruned to the count, and nobody else's file is", async () => {
    const others = [
      join(own, '20200101T000000000Z.backup.copy'),
      'beachhead-other/20200101T000000000Z.backup',
    ];
    mkdirSync(join(folder, 'beachhead-other'));
    for (const name of others) writeFileSync(join(folder, name), 'mine');
    const [, , second] = files();
    const { file, deleted } = await backUp();
    expect([deleted, files()]).toEqual([1, [others[0], second, file]]);
    expect(readFileSync(join(folder, others[1]), 'utf8')).toBe('mine');
  });

  test('name a damaged record, and keep the last one that has it whole', async () => {
    const sound = files().at(-1);
    writeFileSync(join(server.data, 'store/proxies/one.test'), '{');
    for (let count = 0; count < 3; count++)
      expect((await backUp()).warnings).toEqual([expect.stringContaining('proxies/one.test')]);
    expect(files().filter((name) => name.endsWith('.backup'))).toEqual([
      sound,
      expect.any(String),
      expect.any(String),
    ]);
    await server.json(
      'server',
      'restore',
      join(folder, sound),
      '--identity',
      fileWith(identity),
      '--only',
      'proxies/one.test',
    );
    expect(await backUp()).toMatchObject({ warnings: [], deleted: 2 });
  });

  test('fail while the folder is away, and say so until one succeeds', async () => {
    renameSync(folder, `${folder}-away`);
    await expect(backUp())
      .rejects.toThrow()
      .finally(() => renameSync(`${folder}-away`, folder));
    expect(noteOf(server).lastFailure.reason).toContain(`there is no folder ${folder}`);
    await backUp();
    expect(noteOf(server).lastFailure).toBeUndefined();
  });

  test.each([
    [
      'in its header',
      (content: Buffer) =>
        Buffer.from(
          content
            .toString('latin1')
            .replace(/(X25519 )(.)/, (_, start, first) => start + (first === 'A' ? 'B' : 'A')),
          'latin1',
        ),
    ],
    ['at its end', (content: Buffer) => content.subarray(0, -1)],
  ])('are not kept if the destination has damaged one %s', async (_, damage) => {
    class FailingDisk extends DirectoryStore {
      override async write(key, content) {
        await super.write(key, content);
        await super.write(key, damage((await readWhole(this, key))!));
      }
    }
    const masterKey = server.file('master.key').trim();
    const store = new DirectoryStore(join(server.data, 'store'));
    const backups = new ScheduledBackups(
      await Fleet.open(store, new MasterKey(Buffer.from(masterKey, 'hex')), settings.parse({})),
      {
        every: 1,
        keep: 1,
        masterKey,
        destination: async () => new FailingDisk(folder),
        key: async () => ({ recipients: [recipient] }),
      },
    );
    const before = [files(), noteOf(server)];
    await expect(backups.take(Date.now(), NEVER)).rejects.toThrow('failed when it was read back');
    expect([files(), noteOf(server)]).toEqual(before);
  });

  test.each([
    [() => ({ folder }), 'backup.recipients: is required, or else backup.passphraseFile'],
    [() => ({ folder, recipients: 'age1mistyped' }), 'backup.recipients: the key is not an age public key'],
    [
      () => ({ folder: join(server.data, 'store/copies'), recipients: recipient }),
      'backup.folder: is inside the store',
    ],
  ])('are refused at the start if they could not work (%#)', async (backup, refusal) => {
    await server.stop();
    server.configure({ backup: backup() });
    expect(await server.cli(['server', '--listen', '127.0.0.1:0', '--gateway', '127.0.0.1:0'])).toMatchObject(
      { status: 2, stderr: expect.stringContaining(refusal) },
    );
  });
});

describeWithS3('backups into a bucket, encrypted to a passphrase', () => {
  test('come by the Schedule, are pruned, and restore', async () => {
    const [s3, passphraseFile] = [await startS3(), fileWith('grüne Äpfel im Hof\n')];
    const { bucket, region, endpoint, accessKeyId, secretAccessKeyFile } = s3;
    const access = { bucket, region, endpoint, accessKeyId, secretAccessKeyFile, prefix: 'copies' };
    const server = await new TestServer({
      backup: { ...access, passphraseFile, every: '3s', keep: 1 },
    }).start();
    const store = new S3Store({
      ...access,
      presign: false,
      secretAccessKey: readFileSync(secretAccessKeyFile, 'utf8').trim(),
    });
    const first = await eventually(() => noteOf(server).lastSuccess.file);
    const content = await eventually(async () => {
      const { file } = noteOf(server).lastSuccess;
      expect(file).not.toBe(first);
      expect(await store.list('')).toEqual([file]);
      return Buffer.from((await readWhole(store, file))!);
    });
    expect(JSON.stringify(await server.allHistories())).not.toContain('im Hof');
    await server.stop();
    const next = new TestServer();
    await next.json('server', 'restore', fileWith(content), '--passphrase-file', passphraseFile);
    expect(next.file('store/fleet/root')).toBe(server.file('store/fleet/root'));
  });
});
