import { setTimeout } from 'node:timers/promises';
import { ensureImages } from '../../adapters/engine/image-build';
import { CLI } from '../../adapters/system/installation';
import { shellQuote } from '../../model/values/text';
import { awaitServer } from '../../scripts/src/lab/hub';
import { processOfService } from '../../scripts/src/lab/inspection';
import { describeWithLab, eventually } from '../support/conditions';
import { replayErrors } from '../support/histories';
import { hub, inspect, Lab, n1, n2, sh } from '../support/lab';
import { jamLock } from '../support/locks';
import { buildRelease1 } from '../support/release-1';
import { LabClient } from '../support/wires';

const SERVING = 'proxy.n1.lab.test';
const WAITING = 'proxy.n2.lab.test';
const CONTAINERS = [
  [n1, 'beachhead-node', 'node'],
  [n1, `beachhead-proxy-${SERVING}`, 'proxy'],
  [n2, 'beachhead-node', 'node'],
  [n2, `beachhead-proxy-${WAITING}`, 'proxy'],
] as const;

/** Asks for the index again and again, and notes each request that does not get it. */
function keepAsking(client: LabClient) {
  const traffic = { served: 0, failures: [] as string[], stop: () => ((stopped = true), asking) };
  let stopped = false;
  const asking = (async () => {
    while (!stopped) {
      const answer = await client.get('/debian/Packages').then(({ text }) => text, String);
      if (answer.includes('Package: beachhead-hello')) traffic.served++;
      else traffic.failures.push(answer);
      await setTimeout(100);
    }
  })();
  return traffic;
}

// One story: each test goes on from the state that the last one left.
describeWithLab('a fleet of release 1', () => {
  const equipment = { release: undefined };
  beforeAll(async () => {
    equipment.release = await buildRelease1();
  }, 30 * 60_000);
  const lab = Lab.with(2, {}, equipment);

  let client: LabClient, traffic: ReturnType<typeof keepAsking>;
  let rotation: string, onboarding: string, packagePath: string, oldImages, startedAt: string;
  const removals = [];
  afterAll(() => traffic?.stop());

  const begin = async (...words: string[]) => (await lab.json(...words, '--no-wait')).operation.id;
  const proxyStartedAt = async () => (await inspect(n1, `beachhead-proxy-${SERVING}`)).State.StartedAt;
  const imagesAtSites = () =>
    Promise.all(CONTAINERS.map(async ([host, name]) => (await inspect(host, name)).Config.Image));

  async function expectUndisturbed() {
    const { served } = traffic;
    await eventually(() => expect(traffic.served).toBeGreaterThan(served));
    expect(traffic.failures).toEqual([]);
    expect(await proxyStartedAt()).toBe(startedAt);
  }

  test('runs a proxy, with operations waiting for approval, for a node and for locks', async () => {
    expect(await sh(hub, 'cat /proc/$(cat /run/server.service)/cmdline')).toContain(equipment.release.cli);
    oldImages = Object.fromEntries(
      (await lab.json('image', 'list')).map((each) => [each.role, each.reference]),
    );
    await Promise.all([n1, n2].map((host) => lab.join(host)));
    await lab.json('proxy', 'add', SERVING, '--node', 'n1');

    rotation = await begin('cert', 'rotate-ca', 'serving');
    await lab.reaches(rotation, { label: 'Wait for approval to present the new root', state: 'running' });
    await sh(n2, 'docker stop beachhead-node');
    onboarding = await begin('proxy', 'add', WAITING, '--node', 'n2');
    await lab.reaches(onboarding, { state: 'running', note: expect.stringMatching(/^waiting for n2/) });

    await lab.json('proxy', 'add', 'spare.example.com');
    const { operation: join } = await lab.json('node', 'add', 'spare');
    await lab.json('operation', 'cancel', join.id);
    await lab.ended(join.id);
    for (const [kind, name] of [
      ['proxy', 'spare.example.com'],
      ['node', 'spare'],
    ]) {
      const release = await jamLock(lab, `${kind}/${name}`);
      const id = await begin(kind, 'remove', name);
      await lab.reaches(id, { state: 'done' });
      removals.push({ id, release });
    }

    client = await LabClient.on(hub, SERVING, (await lab.cli(['cert', 'root', 'serving'])).stdout);
    packagePath = `/debian/${/^Filename: (?:\.\/)?(.*)/m.exec((await client.get('/debian/Packages')).text)[1]}`;
    expect(await client.get(packagePath)).toMatchObject({ status: 200, cache: 'MISS' });
    startedAt = await proxyStartedAt();
    traffic = keepAsking(client);
  }, 600_000);

  test("goes on serving while today's server starts on its data, and its node checks in", async () => {
    const old = await processOfService(hub, 'server');
    const launcher = `#!/bin/sh\nexec ${shellQuote(process.execPath)} ${shellQuote(CLI)} "$@"\n`;
    await hub.run(['tee', '/usr/local/bin/beachhead'], launcher);
    process.kill(old, 'SIGTERM');
    await eventually(async () =>
      expect(await sh(hub, 'cat /proc/$(cat /run/server.service)/cmdline')).toContain(CLI),
    );
    await awaitServer();

    const since = Date.now();
    await eventually(async () => {
      const node = await lab.json('node', 'status', 'n1');
      expect(node).toMatchObject({ state: 'ready', image: oldImages.node, host: expect.anything() });
      expect(Date.parse(node.lastContact)).toBeGreaterThan(since);
    });
    await expectUndisturbed();
  });

  test('ends the removals, whose steps have changed, under their ids', async () => {
    for (const { id, release } of removals) {
      await release();
      expect(await lab.ended(id)).toMatchObject({ state: 'done', result: { state: 'removed' } });
    }
    expect(await lab.json('node', 'list')).toMatchObject([{ name: 'n1' }, { name: 'n2' }]);
  });

  test('ends the onboarding when its node is back, with the old worker and the old image', async () => {
    await sh(n2, 'docker start beachhead-node');
    expect(await lab.ended(onboarding)).toMatchObject({ state: 'done' });
    await lab.serves(WAITING);
    expect(await imagesAtSites()).toEqual(CONTAINERS.map(([, , role]) => oldImages[role]));
  });

  test('ends the rotation, whose approval is the first message that it gets, and no request fails', async () => {
    await lab.json('operation', 'approve', rotation);
    expect(await lab.ended(rotation)).toMatchObject({ state: 'done', result: { behind: { count: 0 } } });
    // These trust the new root alone.
    await lab.serves(SERVING);
    await lab.serves(WAITING);
    await expectUndisturbed();
    expect(await replayErrors(lab, [rotation, onboarding])).toEqual([]);
  });

  test('is said to be too old for commands and tunnels', async () => {
    await lab.json('node', 'set', 'n1', '--access', 'on');
    for (const words of [
      ['run', 'n1', '--', 'true'],
      ['tunnel', 'n1', '22'],
    ])
      expect((await lab.cli(['node', ...words])).stderr).toContain(
        'The worker of n1 is too old for commands',
      );
  });

  test('is brought up to date by "upgrade --all", and keeps its cache', async () => {
    const built = await ensureImages();
    expect(built.node.tag).not.toBe(oldImages.node);
    expect(built.proxy.tag).not.toBe(oldImages.proxy);
    await lab.json('image', 'push', built.node.archive, built.proxy.archive);
    await expectUndisturbed();
    // An upgrade restarts the proxy.
    await traffic.stop();

    expect(await lab.json('upgrade', '--all')).toMatchObject({
      state: 'done',
      sites: [{ state: 'upgraded' }, { state: 'upgraded' }],
    });
    expect(await imagesAtSites()).toEqual(CONTAINERS.map(([, , role]) => built[role].tag));
    expect((await lab.json('upgrade', '--all', '--dry-run')).sites).toEqual([]);
    expect(await client.get(packagePath)).toMatchObject({ status: 200, cache: 'HIT' });
    await lab.serves(SERVING);
    await lab.serves(WAITING);
  }, 600_000);
});
