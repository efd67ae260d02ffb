import { randomBytes } from 'node:crypto';
import { chmodSync, linkSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packManifest, unpackManifest } from '../../adapters/boot/manifests';
import { takeSnapshot } from '../../adapters/boot/snapshot';
import { withGateway } from '../../adapters/gateway/client';
import { sha256 } from '../../adapters/pki/digest';
import { runProgram } from '../../adapters/system/programs';
import { blobsOf } from '../../model/boot/tree';
import { MAX_BYTES } from '../../model/limits';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { argumentOf, BareProxy } from '../support/site';
import { plant } from '../support/trees';

const ON_DEMAND = 'on-demand.example.com';
const MENU = { 'pxelinux.cfg/default': 'append ks=http://up.example.com/ks\n' };

describe('boot files at the server', () => {
  let server: TestServer;
  const blobFolder = () => join(server.data, 'store/boot/blobs');
  const blobs = () => readdirSync(blobFolder());
  const newest = () => JSON.parse(server.file('store/boot/newest'));
  const published = () => unpackManifest(readFileSync(join(blobFolder(), newest().snapshot)));
  const sync = (...words: string[]) => server.cli(['cobbler', 'sync', ...words]);
  /** As the trigger does it, which spares the wait for a tree that has just been written. */
  const upload = async (tree: string, ...flags: string[]) => {
    const outcome = await sync('--trigger', '--tree', tree, ...flags);
    succeeded(outcome);
    return outcome.stderr;
  };

  beforeAll(async () => {
    server = await new TestServer({ parent: { server: 'up.example.com' } }).start();
  });
  afterAll(stopEverything);

  test('a request that cannot work is refused with its cause, and stores nothing', async () => {
    await server.json('proxy', 'add', 'plain.example.com');
    await server.json('proxy', 'add', ON_DEMAND, '--tftp-from', 'parent');
    for (const [words, cause] of [
      [[], 'No boot files have been uploaded yet'],
      [['--tree', '/nonexistent'], 'is not a folder on this machine'],
      [['--tree', ''], 'is not a folder on this machine'],
      [['--tree', plant(MENU), '--url', 'cobbler.example.com'], 'give one of the two'],
      [['--tree', plant(MENU), '--server-name', 'http://x/'], 'must be a name or an address alone'],
      [['--url', 'cobbler.example.com'], 'beachhead secret set cobbler'],
      [['--proxy', 'plain.example.com'], 'proxy set plain.example.com --tftp'],
      [['--proxy', ON_DEMAND], `proxy set ${ON_DEMAND} --tftp-from sync`],
    ] as const)
      expect(await sync(...words)).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
    expect((await server.http('GET', '/boot-files')).body).toEqual({ blobs: [] });
  });

  test("a workflow's input cannot name a path", async () => {
    await server.withTemporal(async (client) => {
      const options = { taskQueue: 'beachhead', workflowId: 'typed', args: [{ tree: '/etc' }] };
      await client.workflow.start('cobblerSync', options);
    });
    expect((await server.ended('typed')).error.message).toContain('has no field "tree"');
  });

  test('links inside the tree work, and one that leads out needs an allowed folder', async () => {
    const [loaders, secrets] = [
      plant({ 'pxelinux.0': '\0', 'bios/menu.c32': '\0\0', 'bios/loop': { link: '..' } }),
      plant({ key: 'secret' }),
    ];
    plant({ onward: { link: join(secrets, 'key') } }, join(loaders, 'bios'));
    const tree = plant({
      ...MENU,
      'grub/system/aa:bb:cc:dd:ee:ff': 'menuentry',
      'grub/system_link/till': { link: '../system/aa:bb:cc:dd:ee:ff' },
      'grub/images': { link: '../images' },
      'images/Rocky 9:1:Örg/vmlinuz': '\0kernel',
      'images2/': {},
      tftpboot: { link: '.' },
      dangling: { link: 'nowhere' },
      key: { link: join(secrets, 'key') },
      'pxelinux.0': { link: join(loaders, 'pxelinux.0') },
      bios: { link: join(loaders, 'bios') },
    });
    linkSync(join(tree, 'images/Rocky 9:1:Örg/vmlinuz'), join(tree, 'linux'));
    await runProgram(['mkfifo', join(tree, 'pipe')]);

    const said = await upload(tree, '--allow', loaders);
    const { files, links, emptyFolders } = published();
    expect(
      files
        .filter(({ path }) => !path.startsWith('bios/loop'))
        .map(({ path, configuration }) => [path, configuration]),
    ).toEqual([
      ['bios/menu.c32', undefined],
      ['grub/system/aa:bb:cc:dd:ee:ff', true],
      ['grub/system_link/till', true],
      ['images/Rocky 9:1:Örg/vmlinuz', undefined],
      ['linux', undefined],
      ['pxelinux.0', undefined],
      ['pxelinux.cfg/default', true],
    ]);
    expect([links, emptyFolders]).toEqual([
      [
        { path: 'grub/images', target: 'images' },
        { path: 'tftpboot', target: '' },
      ],
      ['images2'],
    ]);
    expect(said.match(/\S+(?= is left out)/g)).toEqual([
      'bios/loop/bios',
      'bios/onward',
      'dangling',
      'key',
      'pipe',
    ]);
    expect(blobs().filter((name) => readFileSync(join(blobFolder(), name)).includes('secret'))).toEqual([]);
  });

  test('what is not readable by all is left out, also where a link leads to it', async () => {
    const loaders = plant({ 'open.c32': 'open', 'closed.c32': 'hush', 'keys/key': 'hush' });
    const tree = plant({
      ...MENU,
      'group.cfg': 'hush',
      'owner.cfg': 'hush',
      'private/deep/file': 'hush',
      'unlisted/file': 'hush',
      'unsearchable/file': 'hush',
      'via/allowed': { link: join(loaders, 'open.c32') },
      'via/allowed-file': { link: join(loaders, 'closed.c32') },
      'via/allowed-folder': { link: join(loaders, 'keys/key') },
      'via/file': { link: '../owner.cfg' },
      'via/folder': { link: '../private/deep' },
      'via/inside': { link: '../private/deep/file' },
    });
    const modes = {
      '': 0o700,
      'group.cfg': 0o640,
      'owner.cfg': 0o600,
      private: 0o750,
      unlisted: 0o711,
      unsearchable: 0o744,
    };
    for (const [name, mode] of Object.entries(modes)) chmodSync(join(tree, name), mode);
    for (const name of ['closed.c32', 'keys']) chmodSync(join(loaders, name), 0o700);

    const said = await upload(tree, '--allow', loaders);
    const { files, links, emptyFolders } = published();
    expect([...files, ...links].map(({ path }) => path)).toEqual(['pxelinux.cfg/default', 'via/allowed']);
    expect(emptyFolders).toEqual([]);
    expect(said.match(/\S+(?= is left out: .* not readable by all)/g)).toEqual([
      ...['group.cfg', 'owner.cfg', 'private', 'unlisted', 'unsearchable'],
      ...['allowed-file', 'allowed-folder', 'file', 'folder', 'inside'].map((name) => `via/${name}`),
    ]);
    expect(blobs().filter((name) => readFileSync(join(blobFolder(), name)).includes('hush'))).toEqual([]);

    chmodSync(join(tree, 'pxelinux.cfg/default'), 0o600);
    expect((await sync('--trigger', '--tree', tree)).stderr).toMatch(
      /half-built[^]*pxelinux.cfg\/default is left out/,
    );
  });

  test('only what the store lacks is uploaded, and old blobs are collected', async () => {
    const [first, image] = [randomBytes(100), randomBytes(9 << 20)];
    const tree = plant({ ...MENU, image, module: first, other: randomBytes(100) });
    await upload(tree);
    expect(await upload(tree)).toContain('The store has this tree already');

    const [before, change] = [blobs(), randomBytes(100)];
    await upload(plant({ module: change }, tree));
    expect(
      blobs()
        .filter((name) => !before.includes(name))
        .sort(),
    ).toEqual([sha256(change), newest().snapshot].sort());

    const [fresh, abandoned] = ['fresh', 'abandoned'].map((text) => join(blobFolder(), sha256(text)));
    for (const path of [fresh, abandoned]) writeFileSync(path, '');
    utimesSync(abandoned, 0, 0);
    rmSync(join(tree, 'image'));
    await upload(tree);
    expect(blobs()).toContain(sha256(image.subarray(8 << 20)));

    const previous = published();
    await upload(plant({ module: 'third' }, tree));
    const needed = [
      ...blobsOf(previous),
      ...blobsOf(published()),
      newest().snapshot,
      newest().previous,
      sha256('fresh'),
    ];
    expect(blobs().sort()).toEqual([...new Set(needed)].sort());
  });

  test('a half-built tree is not published, by the command or by the API', async () => {
    const { snapshot } = newest();
    expect(await sync('--tree', plant({ 'images/kernel': 'x' }))).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('half-built'),
    });

    const empty = packManifest({ format: 1, serverNames: [], files: [], links: [], emptyFolders: [] });
    const put = (digest: string) =>
      fetch(`${server.apiUrl}/api/v1/boot-files/${digest}`, {
        method: 'PUT',
        body: empty,
        headers: { authorization: `Bearer ${server.apiToken}`, 'content-type': 'application/octet-stream' },
      });
    expect([(await put(sha256('other'))).status, (await put(sha256(empty))).status]).toEqual([400, 200]);
    expect((await server.http('POST', '/cobbler-syncs', { snapshot: sha256(empty) })).body.error.code).toBe(
      'HalfBuilt',
    );
    expect(newest().snapshot).toBe(snapshot);
  });

  test('blobs that are uploaded side by side each keep their own bytes, and one past the limit is refused', async () => {
    const put = (body: Buffer) =>
      fetch(`${server.apiUrl}/api/v1/boot-files/${sha256(body)}`, {
        method: 'PUT',
        body,
        headers: { authorization: `Bearer ${server.apiToken}`, 'content-type': 'application/octet-stream' },
      });
    // The second round is read into buffers that hold longer blobs of the first.
    for (const size of [MAX_BYTES.bootBlob, 100_000]) {
      const contents = Array.from({ length: 4 }, () => randomBytes(size));
      expect((await Promise.all(contents.map(put))).map(({ status }) => status)).toEqual([
        200, 200, 200, 200,
      ]);
      for (const digest of contents.map(sha256)) {
        expect(sha256(readFileSync(join(blobFolder(), digest)))).toBe(digest);
        rmSync(join(blobFolder(), digest));
      }
    }
    const refusal = await put(randomBytes(MAX_BYTES.bootBlob + 1));
    expect([refusal.status, (await refusal.json()).error.message]).toEqual([
      413,
      'The blob is larger than the limit of 8 MiB.',
    ]);
  });

  test('a tree that changes while it is uploaded is read again, and one that keeps changing is refused', async () => {
    const tree = plant({ ...MENU, kernel: 'old' });
    async function snapshotWith(changes: number) {
      const store = new Map();
      const put = async (digest, content) => {
        store.set(digest, Buffer.from(content));
        if (changes-- > 0) plant({ kernel: `new ${changes}`, [`initrd${changes}`]: 'x' }, tree);
      };
      const { snapshot } = await takeSnapshot(
        { tree, allow: [], trigger: true },
        { held: new Set(), put },
        undefined,
      );
      return unpackManifest(store.get(snapshot)).files;
    }
    expect(await snapshotWith(1)).toMatchObject([{ path: 'initrd0' }, { digest: sha256('new 0') }, {}]);
    await expect(snapshotWith(10)).rejects.toThrow('keeps changing');
  });

  describe('with proxies', () => {
    const [A, B, OFFLINE] = ['a', 'b', '0'].map((name) => `${name}.example.com`);
    let proxies: BareProxy[];

    beforeAll(async () => {
      for (const fqdn of [OFFLINE, A]) await server.json('proxy', 'add', fqdn, '--tftp');
      await server.json('proxy', 'add', B, '--tftp', '--server', A, '--bandwidth', '1Mbit');
      proxies = await Promise.all(
        [A, B, OFFLINE, 'plain.example.com', ON_DEMAND].map(async (fqdn) =>
          BareProxy.enrol(await BareProxy.accessOf(server, fqdn)),
        ),
      );
    });
    afterAll(() => Promise.all(proxies.map(({ connection }) => connection.close())));

    test('they fetch in turns, and an offline one takes no turn but finds word when it is back', async () => {
      const [a, b, offline] = proxies;
      const { operation } = await server.json(
        'cobbler',
        'sync',
        '--concurrency',
        '1',
        '--server-name',
        'Alias.example.com',
        '--no-wait',
      );
      await a.complete(await a.poll(), null);
      const fetching = await a.poll();
      await b.complete(await b.poll(), null);
      expect(await b.post('/v1/boot-terms', { has: sha256('older') })).toEqual({
        snapshot: newest().snapshot,
        serverNames: ['alias.example.com', A, 'up.example.com'],
        parents: [`https://${A}`, 'https://up.example.com'],
        bandwidth: '1Mbit',
        inTurns: true,
      });

      await a.complete(fetching, { files: 2, bytes: 30 });
      await b.complete(await b.poll(), { files: 'many' });
      expect((await server.ended(operation.id)).result.proxies).toMatchObject([
        { fqdn: OFFLINE, state: 'offline', reason: 'It did not answer.' },
        { fqdn: A, state: 'current', files: 2, bytes: 30, seconds: expect.any(Number) },
        { fqdn: B, state: 'failed' },
      ]);

      const events = (await server.history(operation.id)).events!;
      const story = events.flatMap(
        ({
          activityTaskScheduledEventAttributes: scheduled,
          activityTaskCompletedEventAttributes: completed,
          activityTaskTimedOutEventAttributes: timedOut,
        }) => {
          const started =
            scheduled ??
            (completed &&
              events[Number(completed.scheduledEventId) - 1].activityTaskScheduledEventAttributes);
          if (timedOut) return 'given up';
          return started?.activityType.name === 'syncBootFiles'
            ? `${started.taskQueue.name} ${scheduled ? 'starts' : 'ends'}`
            : [];
        },
      );
      expect(story).toEqual([
        `proxy/${A} starts`,
        `proxy/${A} ends`,
        `proxy/${B} starts`,
        `proxy/${B} ends`,
        'given up',
      ]);

      const word = await offline.poll();
      expect(word.activityType.name).toBe('syncBootFiles');
      await offline.complete(word, { files: 0, bytes: 0 });
      expect(await server.ended(`boot-files/${OFFLINE}`)).toMatchObject({ state: 'done' });
      await server.keepHistory('cobbler-sync', operation.id);
      await server.keepHistory('catch-up-boot-files', `boot-files/${OFFLINE}`);
    });

    test('one that is too slow is reported, and left to go on', async () => {
      const [a] = proxies;
      const { operation } = await server.json('cobbler', 'sync', '--proxy', A, '--within', '3s', '--no-wait');
      await a.complete(await a.poll(), null);
      expect((await server.ended(operation.id)).result.proxies).toEqual([
        { fqdn: A, state: 'waiting', reason: expect.stringContaining('goes on') },
      ]);
      const catchUp = await a.poll();
      expect(argumentOf(catchUp)).toEqual({ operation: `boot-files/${A}` });

      // So answers a container that has been switched to its parent's files meanwhile.
      await a.fail(catchUp, 'Misconfigured');
      expect(await server.ended(`boot-files/${A}`)).toMatchObject({ state: 'done' });
    });

    test('only those that serve synced files get blobs, and in any range', async () => {
      const read = ({ route }) =>
        withGateway(route.gateways, route, async (gateway) => {
          const { body } = await gateway.send(`/v1/boot-files/${newest().snapshot}`, {
            headers: { range: 'bytes=0-1' },
          });
          return Buffer.from(await body.arrayBuffer()).toString('hex');
        });
      expect(await read(proxies[0])).toBe('1f8b');
      for (const other of proxies.slice(3))
        await expect(read(other)).rejects.toMatchObject({ code: 'Refused' });
      await expect(
        read({ route: { ...proxies[0].route, certificate: undefined, key: undefined } }),
      ).rejects.toMatchObject({ code: 'Unauthorized' });
    });
  });

  test('a schedule starts syncs for as long as the settings ask for one', async () => {
    const restartWith = async (settings: string) => {
      await server.stop();
      writeFileSync(join(server.data, 'settings.yaml'), settings);
      await server.start();
    };
    const schedule = () =>
      server.withTemporal((client) => client.schedule.getHandle('cobblerSync').describe());

    await restartWith('cobbler: { every: 2s }');
    const started = await eventually(
      async () => (await schedule()).info.recentActions[0].action.workflow.workflowId,
    );
    await server.reaches(started, { label: 'Find the newest snapshot', state: 'done' });
    await restartWith('');
    await expect(schedule()).rejects.toThrow('not found');
  });
});
