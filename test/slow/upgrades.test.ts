import { appendFileSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { ensureImages } from '../../adapters/engine/image-build';
import { DIST } from '../../adapters/system/installation';
import { VERSION } from '../../model/version';
import { SERVER_DATA } from '../../scripts/src/lab/hub';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, paste, sh, thingsOn } from '../support/lab';
import { scratch } from '../support/shell';

const FQDN = 'proxy.n2.lab.test';
const PROXY = `beachhead-proxy-${FQDN}`;

// One story: each test goes on from the state that the last one left.
describeWithLab('upgrades', () => {
  const lab = Lab.with(3);
  let built, folder;

  const tagOf = (role, version) => `localhost/beachhead-${role}:${version}`;
  const imageOf = async (host, container = 'beachhead-node') => (await inspect(host, container)).Config.Image;
  const received = async (host) => Number(/^ *eth0: *(\d+)/m.exec(await sh(host, 'cat /proc/net/dev'))[1]);
  const upgrade = async (...flags) => {
    const { status, stdout } = await lab.cli(['upgrade', ...flags, '--json']);
    return { status, ...JSON.parse(stdout) };
  };

  /** Pushes the real image with one more layer. */
  async function push(role, version, instruction = '', megabytes = 0) {
    const tag = tagOf(role, version);
    await sh(
      hub,
      `set -e; mkdir -p ${folder}/context; cd ${folder}/context; head -c ${megabytes * 2 ** 20 + 10} /dev/urandom >new
      printf 'FROM ${built[role].tag}\\nCOPY new /new\\n${instruction}\\n' >Dockerfile
      docker build -q -t ${tag} .; docker save ${tag} >../image.tar; beachhead image push ../image.tar`,
    );
  }

  beforeAll(async () => {
    [built, folder] = [await ensureImages(), scratch()];
    writeFileSync(
      join(folder, 'registry.yml'),
      `version: 0.1\nstorage: {filesystem: {rootdirectory: ${folder}}}\nhttp: {addr: ":5000"}\n`,
    );
    await sh(hub, `setsid -f docker-registry serve ${folder}/registry.yml >/dev/null 2>&1`);
    await Promise.all([n1, n2, n3].map((host) => lab.join(host)));
    await lab.json('proxy', 'add', FQDN, '--node', 'n2');
  });

  test('the release script publishes both images under their version, and never another in their place', async () => {
    const release = () =>
      paste(
        hub,
        `XDG_CACHE_HOME=${join(built.node.archive, '../../../..')} node ${DIST}/scripts/src/release.js ${hub.fqdn}:5000/ops`,
      );
    const name = `${hub.fqdn}:5000/ops/beachhead-node:${VERSION}`;
    const first = await release();
    expect(first).toMatchObject({ status: 0 });
    expect(parse(first.stdout).images).toEqual({
      node: expect.stringContaining(`${name}@sha256:`),
      proxy: expect.stringContaining('-proxy:'),
    });
    writeFileSync(join(folder, 'released.yaml'), first.stdout);

    await sh(hub, `docker tag ${built.proxy.tag} ${name} && docker push ${name}`);
    expect(await release()).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/is published, and is another image/),
    });
  });

  test('a worker that replaces itself with a broken image comes back, and the upgrade halts at the canary', async () => {
    expect(await upgrade('--all')).toMatchObject({ status: 0, state: 'done', sites: [] });
    await push('node', 'broken', 'ENTRYPOINT ["sh", "-c", "echo no such module; exit 1"]');
    const { Id } = await inspect(n1, 'beachhead-node');

    expect(await upgrade('--all', '--canary', 'n1')).toMatchObject({
      status: 1,
      state: 'halted',
      sites: [
        {
          node: 'n1',
          state: 'failed',
          reason: expect.stringMatching(/The old worker is back.*kept stopping.*no such module/),
        },
      ],
    });
    expect(await lab.json('node', 'status', 'n1')).toMatchObject({ state: 'ready', image: built.node.tag });
    expect((await inspect(n1, 'beachhead-node')).Id).toBe(Id);
    await eventually(async () =>
      expect(await thingsOn(n1)).toEqual(['container beachhead-node', 'volume beachhead-certificates']),
    );
    expect(await sh(n2, 'docker images')).not.toContain('broken');
    await lab.keepHistory('upgrade-fleet-halted', await lab.lastOf('upgradeFleet'));
  });

  test('a proxy that does not serve on its new image is put back', async () => {
    await push('proxy', 'broken', 'ENTRYPOINT ["false"]');
    expect(await upgrade('--all', '--only', 'proxy')).toMatchObject({
      status: 1,
      state: 'halted',
      sites: [{ node: 'n2', state: 'failed' }],
    });
    expect(await imageOf(n2, PROXY)).toBe(built.proxy.tag);
    await eventually(() => lab.serves(FQDN));
  });

  test('sites go a canary first, with only the new layers on their links, and an offline one is left to catch up', async () => {
    await push('node', 'two', '', 8);
    await push('proxy', 'two');
    await n3.powerOff();
    const before = await received(n2);

    const { status, sites } = await upgrade('--all');
    expect([status, sites.map(({ node, state }) => `${node} ${state}`)]).toEqual([
      0,
      ['n2 upgraded', 'n1 upgraded', 'n3 waiting'],
    ]);
    expect((await received(n2)) - before).toBeLessThan(
      Math.min(10 * 2 ** 20, statSync(built.node.archive).size / 4),
    );
    expect([await imageOf(n1), await imageOf(n2), await imageOf(n2, PROXY)]).toEqual([
      tagOf('node', 'two'),
      tagOf('node', 'two'),
      tagOf('proxy', 'two'),
    ]);
    expect(await sh(n2, 'docker images')).not.toContain('broken');
    await lab.serves(FQDN);
    await lab.keepHistory('upgrade-fleet', await lab.lastOf('upgradeFleet'));
    await lab.keepHistory('upgrade-site', sites[0].operation);
  });

  test('it does so only in its window, and within its bandwidth, going on from a transfer that is cut', async () => {
    const [{ id }] = (await lab.http('GET', '/operations?state=running&node=n3')).body;
    // It opens at the second full minute from now, which leaves the host a minute to come back before.
    const opens = (Math.floor(Date.now() / 60_000) + 2) * 60_000;
    const [from, until] = [opens, opens + 3_600_000].map((time) =>
      new Date(time).toISOString().slice(11, 16),
    );
    await lab.json('node', 'set', 'n3', '--window', `${from}-${until} UTC`, '--bandwidth', '4Mbit');
    await n3.boot();
    await lab.reaches(id, { label: 'Wait for the window' });

    const held = async () =>
      Number(
        await sh(
          n3,
          `cat ${n3.folder}/docker/volumes/beachhead-certificates/_data/downloads/* 2>/dev/null | wc -c`,
        ),
      );
    await eventually(async () => expect(await held()).toBeGreaterThan(4 * 2 ** 20));
    expect(Date.now()).toBeGreaterThan(opens);
    await sh(n3, 'docker kill beachhead-node');
    const [kept, before] = [await held(), await received(n3)];
    expect(kept).toBeLessThan(8 * 2 ** 20);
    await sh(n3, 'docker start beachhead-node');

    expect(await lab.ended(id)).toMatchObject({ result: { state: 'upgraded' } });
    expect([await imageOf(n3), (await received(n3)) - before < 9.5 * 2 ** 20 - kept]).toEqual([
      tagOf('node', 'two'),
      true,
    ]);
  });

  test('the released images come from the registry', async () => {
    appendFileSync(join(SERVER_DATA, 'settings.yaml'), readFileSync(join(folder, 'released.yaml')));
    await sh(hub, 'kill $(cat /run/server.service)');
    await eventually(async () =>
      expect(await lab.json('image', 'list')).toMatchObject([{ source: 'registry' }, {}]),
    );
    const { images, sites } = await upgrade('n1');
    expect([sites, await imageOf(n1)]).toMatchObject([[{ state: 'upgraded' }], images.node]);
  });
});
