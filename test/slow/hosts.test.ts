import { appendFileSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureImages } from '../../adapters/engine/image-build';
import { shellQuote } from '../../model/values/text';
import { awaitServer, SERVER_DATA } from '../../scripts/src/lab/hub';
import { trafficOf } from '../../scripts/src/lab/inspection';
import { SAMPLE_FILE } from '../../scripts/src/sample-parent';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, paste, sh, thingsOn } from '../support/lab';
import { withToken } from '../support/operator';
import { scratch } from '../support/shell';

const FQDN = 'shop.lab.test';
const CONTAINER = `beachhead-proxy-${FQDN}`;

// One story: each test goes on from the state that the last one left.
describeWithLab("a host's life", () => {
  const lab = Lab.with(3);
  const fromCache = async (host) =>
    /X-Cache-Status: (\w+)/.exec(
      (
        await lab.curl(
          `https://${FQDN}/debian/${SAMPLE_FILE}`,
          ...['-o', '/dev/null', '-D', '-'],
          '--resolve',
          `${FQDN}:443:${host.address}`,
        )
      ).stdout,
    )?.[1];
  const workerLog = (host) => sh(host, 'docker logs beachhead-node 2>&1');

  test('a wrong clock, an altered script and an altered pin each stop the line before anything is installed', async () => {
    const { joinCommand, token } = await lab.invite('n1');
    const early = await paste(n1, `faketime -f -3d sh -c ${shellQuote(joinCommand)}`);
    expect(early).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/clock is (3d0h0m|2d23h59m)\d+s behind the server's/),
    });

    const tampering = `curl() { command curl "$@"; echo 'echo ran' >>"$f"; }`;
    expect(await paste(n1, `${tampering}\n${joinCommand}`)).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('did NOT match'),
    });

    const otherPin = await paste(n1, joinCommand.replace(token.pin, '0'.repeat(64)));
    expect(otherPin).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('has the fleet CA that this line pins'),
    });
    expect(await sh(n1, 'docker images -q')).toBe('');
  });

  test('an expired secret is discarded, and a new one needs no new container', async () => {
    const expiring = await lab.invite('n1', '--ttl', '1s', '--attempts', '1');
    await lab.ended(expiring.operation.id);
    expect(await paste(n1, expiring.joinCommand)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('This secret for n1 has expired'),
    });
    await eventually(async () =>
      expect(await workerLog(n1)).toContain('The server has ended the join. n1 did not join in 1 attempt'),
    );

    const { Id } = await inspect(n1, 'beachhead-node');
    await lab.join(n1);
    expect((await inspect(n1, 'beachhead-node')).Id).toBe(Id);
  });

  test('an image that is cut off midway resumes, even across a reboot', async () => {
    await sh(hub, 'tc qdisc add dev n1 root tbf rate 4mbit burst 32kb latency 200ms');
    const { operation } = await lab.json('proxy', 'add', FQDN, '--node', 'n1', '--no-wait');
    const folder = join(n1.folder, 'docker/volumes/beachhead-certificates/_data/downloads');
    const held = () =>
      readdirSync(folder).map((digest) => ({ digest, size: statSync(join(folder, digest)).size }));
    const total = (blobs) => blobs.reduce((sum, { size }) => sum + size, 0);
    await eventually(() => expect(total(held())).toBeGreaterThan(4e6));
    await n1.cut();
    await n1.reboot();

    // The image's index is among them, and names the layers in the order in which they come.
    const index = held()
      .map(({ digest }) => readFileSync(join(folder, digest), 'latin1'))
      .find((text) => text.startsWith('{'));
    const layers = JSON.parse(index).layers.map(({ xz }) => xz);
    const needed = layers.slice(
      layers.findIndex((layer) => held().some(({ digest }) => digest === layer.digest)),
    );
    const left = total(needed) - total(held());
    const received = async () => (await trafficOf(n1)).received;
    const before = await received();
    await sh(hub, 'tc qdisc del dev n1 root');
    await n1.heal();

    expect(await lab.ended(operation.id)).toMatchObject({ state: 'done' });
    expect(left).toBeGreaterThan(1e6);
    expect((await received()) - before).toBeLessThan(left + 2e6);
    expect([await fromCache(n1), await fromCache(n1)]).toEqual(['MISS', 'HIT']);
  });

  test('a proxy serves its cache after a reboot with the server down', async () => {
    await sh(hub, 'kill -STOP $(cat /run/server.service)');
    await n1.reboot();
    const health = `curl -fsS -o /dev/null -D - http://127.0.0.1/debian/${SAMPLE_FILE}`;
    await eventually(async () =>
      expect(await sh(n2, health.replace('127.0.0.1', n1.address))).toContain('X-Cache-Status: HIT'),
    );
    await sh(hub, 'kill -CONT $(cat /run/server.service)');
  });

  test('a container that does not start is named with its log, and the one that served is put back', async () => {
    const { proxy } = await ensureImages();
    const broken = join(scratch(), 'broken.tar');
    const dockerfile = `FROM ${proxy.tag}\nENTRYPOINT ["sh", "-c", "echo no luck; exit 1"]`;
    await n1.run(
      ['env', 'DOCKER_BUILDKIT=0', 'docker', 'build', '-t', 'localhost/broken:1', '-'],
      dockerfile,
    );
    await n1.run(['docker', 'save', '-o', broken, 'localhost/broken:1']);
    await lab.json('image', 'push', broken);
    const [record, things, { Id }] = [
      await lab.recordOf(FQDN),
      await thingsOn(n1),
      await inspect(n1, CONTAINER),
    ];

    const change = await lab.cli(['proxy', 'set', FQDN]);
    expect(change.status).toBe(1);
    expect(change.stderr).toMatch(
      /Step "Start the container and prove over TLS that it serves" failed: The container [^]*no luck/,
    );
    const added = await lab.cli([
      'proxy',
      'add',
      'new.lab.test',
      '--node',
      'n1',
      '--http-port',
      '81',
      '--https-port',
      '444',
    ]);
    expect(added.status).toBe(1);

    expect(await lab.json('proxy', 'list')).toMatchObject([record]);
    expect(await thingsOn(n1)).toEqual(things);
    expect((await inspect(n1, CONTAINER)).Id).toBe(Id);
    await eventually(async () => expect(await fromCache(n1)).toBe('HIT'));
    await lab.json('image', 'push', proxy.archive);
  });

  test('a host that has lost its certificates joins again, and its proxy runs on', async () => {
    const { State } = await inspect(n1, CONTAINER);
    await sh(n1, 'docker rm -f beachhead-node && docker volume rm beachhead-certificates');
    await sh(n1, withToken(await lab.json('node', 'token', 'n1')).joinCommand);
    await lab.json('node', 'wait', 'n1');
    expect((await inspect(n1, CONTAINER)).State.StartedAt).toBe(State.StartedAt);
    expect(await fromCache(n1)).toBe('HIT');
  });

  test('`--replace` shuts the old host out at once, and moves its proxy to the new one with new keys', async () => {
    const before = await lab.recordOf(FQDN);
    const { joinCommand, operation } = await lab.invite('n1', '--replace');
    const rekeyed = await lab.recordOf(FQDN);
    expect(rekeyed.state).toBe('pending');
    expect(rekeyed.fingerprint).not.toBe(before.fingerprint);
    expect(rekeyed.tarballDigest).not.toBe(before.tarballDigest);

    await sh(n2, joinCommand);
    expect(await lab.json('node', 'wait', 'n1')).toMatchObject({ state: 'ready', address: n2.address });
    expect(await lab.recordOf(FQDN)).toEqual({ ...rekeyed, state: 'ready' });
    expect(await fromCache(n2)).toBe('MISS');
    await eventually(async () => expect(await workerLog(n1)).toContain('This host is no longer n1'));
    await lab.keepHistory('join-replacing', operation.id);
  });

  test('the old host, joined under a new name, is cleared of what it ran', async () => {
    await lab.join(n1, 'spare');
    expect(await thingsOn(n1)).toEqual(['container beachhead-node', 'volume beachhead-certificates']);
  });

  test('a proxy that is removed while its node is away goes when the node is back', async () => {
    await lab.json('proxy', 'add', 'brief.lab.test', '--node', 'spare');
    await n1.cut();
    expect((await lab.json('proxy', 'remove', 'brief.lab.test')).warnings).toEqual([
      expect.stringContaining('spare has not removed'),
    ]);
    await n1.heal();
    await eventually(async () => expect(await thingsOn(n1, 'brief')).toEqual([]));
  });

  test('with a registry set, both images come from it by digest', async () => {
    const folder = scratch();
    writeFileSync(
      join(folder, 'config.yml'),
      `version: 0.1\nstorage: {filesystem: {rootdirectory: ${folder}}}\nhttp: {addr: ":5000"}\n`,
    );
    await sh(hub, `setsid -f docker-registry serve ${folder}/config.yml >/dev/null 2>&1`);
    const pinned: Record<string, string> = {};
    for (const { role, tag } of Object.values(await ensureImages())) {
      const name = `${hub.fqdn}:5000/beachhead-${role}`;
      await eventually(() => sh(n1, `docker tag ${tag} ${name} && docker push ${name}`));
      pinned[role] = await sh(n1, `docker image inspect -f '{{index .RepoDigests 0}}' ${name}`);
    }
    appendFileSync(join(SERVER_DATA, 'settings.yaml'), `images: ${JSON.stringify(pinned)}\n`);
    await sh(hub, 'kill $(cat /run/server.service)');
    await eventually(async () =>
      expect(await lab.json('image', 'list')).toMatchObject([{ source: 'registry' }, { source: 'registry' }]),
    );

    await lab.join(n3);
    await lab.json('proxy', 'add', 'proxy.n3.lab.test', '--node', 'n3');
    await lab.serves('proxy.n3.lab.test');
    expect(
      (await sh(n3, "docker inspect -f '{{.Config.Image}}' $(docker ps -q)")).split('\n').sort(),
    ).toEqual([pinned.node, pinned.proxy, pinned.proxy]);
  });

  test("joining another fleet clears the first one's proxies and certificates, and nothing else", async () => {
    const data = scratch();
    const other = `BEACHHEAD_DATA=${data} beachhead`;
    await sh(
      hub,
      `${other} server --listen 127.0.0.1:0 --gateway 0.0.0.0:0 --advertise ${hub.fqdn}:0 >/dev/null 2>&1 &`,
    );
    const { archive } = (await ensureImages()).node;
    await eventually(() => sh(hub, `${other} image push ${archive}`));
    await sh(n2, 'docker volume create their-data');

    await sh(n2, await sh(hub, `${other} node add n1`));
    await sh(hub, `${other} node wait n1`);
    expect(await thingsOn(n2, '')).toEqual([
      'container beachhead-node',
      'volume beachhead-certificates',
      'volume their-data',
    ]);
    const { root } = JSON.parse(
      await sh(n2, 'docker exec beachhead-node cat /var/lib/beachhead/identity.json'),
    );
    expect(root.trim()).toBe(await sh(hub, `${other} cert root fleet`));
  });

  test('the image itself uninstalls, on a host that has no CLI', async () => {
    const image = "$(docker inspect -f '{{.Image}}' beachhead-node)";
    await sh(n3, `docker run --rm -v /var/run/docker.sock:/var/run/docker.sock ${image} uninstall`);
    expect(await thingsOn(n3, '')).toEqual([]);
  });

  test('the fleet carries on after the hub loses power', async () => {
    await hub.reboot();
    await awaitServer();
    await eventually(async () =>
      expect(await lab.json('node', 'status', 'spare')).toMatchObject({ state: 'ready' }),
    );
  });
});
