import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import type { Host } from '../../scripts/src/lab/host';
import { PARENT_FOLDER } from '../../scripts/src/lab/hub';
import { allHistories } from '../../scripts/src/lab/inspection';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, n4, paste, sh } from '../support/lab';
import { layerOf, LOGIN, PASSWORD, TestRegistry, type Layer } from '../support/registry';
import { succeeded } from '../support/shell';
import { daemonOn, socketOn } from '../support/wires';

const PROXY = 'proxy.n1.lab.test';
const [OPEN, BASIC, TOKEN] = [5001, 5002, 5003].map((port) => `hub.lab.test:${port}`);
const CONTAINERD = '/run/own/containerd.sock';
const MiB = 1024 * 1024;

/** Pulls as a kubelet does. The reply's trailer has the error, if there is one. */
async function pullByCri(host: Host, image: string, login?: string) {
  const field = (number: number, ...parts: (string | Buffer)[]) => {
    const bytes = Buffer.concat(parts.map((part) => Buffer.from(part)));
    return Buffer.concat([Buffer.from([(number << 3) | 2, bytes.length]), bytes]);
  };
  const [user, password] = login?.split(/:(.*)/) ?? [];
  const message = Buffer.concat([
    field(1, field(1, image)),
    ...(login ? [field(2, field(1, user), field(2, password))] : []),
  ]);
  const session = connect('http://containerd', {
    createConnection: () => createConnection(host.pathOf(CONTAINERD)),
  });
  session.on('error', () => undefined);
  const call = session.request({
    ':method': 'POST',
    ':path': '/runtime.v1.ImageService/PullImage',
    'content-type': 'application/grpc',
    te: 'trailers',
  });
  const fields = {};
  for (const event of ['response', 'trailers']) call.on(event, (got) => Object.assign(fields, got));
  call.end(Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message])).resume();
  await once(call, 'close').finally(() => session.close());
  if (fields['grpc-status'] !== '0') throw new Error(fields['grpc-message']);
}

// n1 runs the proxy, and has Docker's classic image store. n2 has Docker's containerd store, n3 Podman, and n4
// containerd. No host trusts the registries' CA, so none can pull but through the proxy.
describeWithLab('a registry mirror, with real engines', () => {
  const [lab, step] = [Lab.with(4, {}, { kinds: { n2: 'docker', n3: 'podman' } }), thread('the mirror')];
  const registries = [new TestRegistry('none'), new TestRegistry('basic'), new TestRegistry('token')];
  const [open, withBasic, withToken] = registries;
  const layers: Record<string, Layer> = {};

  afterAll(() => registries.forEach((registry) => registry.stop()));

  async function push(registry: TestRegistry, repository: string) {
    const layer = (layers[repository] = await layerOf(4 * MiB));
    const platforms = [
      await registry.push(repository, undefined, [layer], process.arch === 'x64' ? 'amd64' : process.arch),
      await registry.push(repository, undefined, [await layerOf(1000)], 's390x'),
    ];
    await registry.pushIndex(repository, '1', platforms);
  }

  const crossings = (registry: TestRegistry, repository: string) =>
    (registry.sent.get(layers[repository].digest) ?? 0) / layers[repository].bytes.length;
  const logIn = (host: Host, user: string, password = PASSWORD) =>
    paste(host, `printf %s '${password}' | ${host.engine} login -u ${user} --password-stdin ${PROXY}`);
  const failure = async (host: Host, script: string) => {
    const { status, stderr } = await paste(host, script);
    expect(status).not.toBe(0);
    return stderr;
  };

  step('is off until a registry is named', async () => {
    const [cert, key] = ['crt', 'key'].map((ending) => readFileSync(join(PARENT_FOLDER, `server.${ending}`)));
    for (const [index, address] of [OPEN, BASIC, TOKEN].entries()) {
      const socket = await socketOn(hub, Number(address.split(':')[1]));
      await registries[index].start({ place: { socket, url: `https://${address}`, tls: { cert, key } } });
    }
    for (const name of ['shop/pos', 'shop/warmed', 'library/base']) await push(open, name);
    for (const name of ['shop/stored', 'payroll']) await push(withBasic, name);
    await push(withToken, 'private/pos');

    await lab.join(n1);
    await lab.json('proxy', 'add', PROXY, '--node', 'n1', '--no-salt');
    expect((await lab.curl(`https://${PROXY}/v2/`, '-f')).stderr).toContain('404');
    expect(await sh(n1, `docker top beachhead-proxy-${PROXY}`)).not.toContain('mirroring-cache');

    succeeded(await lab.cli(['secret', 'set', 'shop-login'], 'ann:outdated\n'));
    const named = [
      `open=https://${OPEN}`,
      `docker.io=https://${OPEN}`,
      `corp=https://${BASIC}/shop`,
      `own=https://${TOKEN}`,
    ];
    await lab.json(
      'proxy',
      'set',
      PROXY,
      ...named.flatMap((each) => ['--registry', each]),
      '--registry-secret',
      'corp=shop-login',
    );
  });

  step('shows a stored login that is refused, until it is put right', async () => {
    const shown = async () => succeeded(await lab.cli(['proxy', 'show', PROXY]));
    await eventually(async () => expect(await shown()).toContain('refuses the stored login for corp'));
    succeeded(await lab.cli(['secret', 'set', 'shop-login'], `${LOGIN}\n`));
    await lab.json('proxy', 'set', PROXY, '--registry-secret', 'corp=shop-login');
    await eventually(async () => expect(await shown()).not.toContain('refuses'));
  });

  step('is set up on each engine by one script, which changes nothing the second time', async () => {
    // containerd must keep nothing in the machine's own folders.
    await sh(n4, `sed -i 's#/var/lib/containerd#${n4.folder}/containerd#' /etc/containerd/config.toml`);
    await sh(n4, `install -D /etc/ssl/certs/ca-certificates.crt /etc/containerd/certs.d/${OPEN}/others.crt`);
    const script = succeeded(await lab.cli(['proxy', 'client-setup', PROXY]));
    for (const host of [n1, n2, n3, n4]) {
      expect(await sh(host, script)).toContain('Wrote /etc/');
      expect(await sh(host, script)).not.toMatch(/Wrote|Changed|Removed|Left .*(docker|container)/);
      // The lab's DNS is on the far side of the link.
      await sh(host, `echo ${n1.address} ${PROXY} >>/etc/hosts`);
    }
    // These hosts have no systemd, so the script has asked for this.
    await sh(n1, 'kill -HUP "$(cat /run/dockerd.service)"');
    daemonOn(n4, [
      'containerd',
      '--address',
      CONTAINERD,
      '--root',
      `${n4.folder}/containerd`,
      '--state',
      '/run/own',
    ]);
    for (const host of [n1, n2])
      await eventually(async () => expect(await sh(host, 'docker info')).toContain(`https://${PROXY}`));
    await eventually(() => sh(n4, `ctr --address ${CONTAINERD} version`));
  });

  step('sends a layer over the link once, for two hosts that pull at once', async () => {
    await Promise.all([
      sh(
        n1,
        `docker pull ${PROXY}/open/shop/pos:1 && docker pull ${PROXY}/corp/shop/stored:1 && docker pull base:1`,
      ),
      sh(
        n2,
        `docker pull ${PROXY}/open/shop/pos:1 && docker pull ${PROXY}/corp/shop/stored:1 && docker pull base:1`,
      ),
    ]);
    expect([
      crossings(open, 'shop/pos'),
      crossings(open, 'library/base'),
      crossings(withBasic, 'shop/stored'),
    ]).toEqual([1, 1, 1]);
    expect((await inspect(n1, 'beachhead-node')).State.Running).toBe(true);
    expect(await failure(n1, `docker pull ${PROXY}/corp/payroll:1`)).toMatch(/not found|mirrors no registry/);
    expect(await failure(n1, `docker push ${PROXY}/open/shop/pos:1`)).toContain('only lets images be pulled');
  });

  step("gives a private image only to each engine's own login", async () => {
    const image = `${PROXY}/own/private/pos:1`;
    expect((await logIn(n1, 'ann', 'guess')).status).not.toBe(0);
    for (const host of [n1, n2, n3]) {
      expect(await failure(host, `${host.engine} pull ${image}`)).toMatch(/denied|unauthorized|refuses/i);
      succeeded(await logIn(host, host === n2 ? 'own/ann' : 'ann'));
      await sh(host, `${host.engine} pull ${image}`);
    }
    await sh(n3, `podman rmi -a && podman pull ${TOKEN}/private/pos:1 && podman rmi -a`);
    await expect(pullByCri(n4, `${TOKEN}/private/pos:1`)).rejects.toThrow(/denied|authorization/);
    await pullByCri(n4, `${TOKEN}/private/pos:1`, LOGIN);
    expect(crossings(withToken, 'private/pos')).toBe(1);
  });

  step('stops serving a layer to a login that is revoked, even while another request fails', async () => {
    const statusOf = async (path: string) =>
      (
        await lab.curl(
          `https://${PROXY}/v2/own/${path}`,
          '-u',
          'bob:secret',
          '-o',
          '/dev/null',
          '-w',
          '%{http_code}',
        )
      ).stdout;
    const blob = `private/pos/blobs/${layers['private/pos'].digest}`;
    withToken.logins.add('bob:secret');
    expect([await statusOf(blob), await statusOf(blob)]).toEqual(['200', '200']);
    withToken.logins.delete('bob:secret');
    withToken.before = ({ url }, response) =>
      url.startsWith('/v2/broken/') && Boolean(response.writeHead(500).end());
    await eventually(async () =>
      expect([await statusOf('broken/manifests/1'), await statusOf(blob)]).toEqual(['502', '401']),
    );
    withToken.reset();
  });

  step('warms an image only within the window, or with --now', async () => {
    const hour = (from: number) => new Date(Date.now() + from * 3_600_000).toISOString().slice(11, 16);
    await lab.json('proxy', 'set', PROXY, '--bandwidth', '16Mbit', '--window', `${hour(5)}-${hour(6)} UTC`);
    const warm = [
      'proxy',
      'warm',
      PROXY,
      '--image',
      `${OPEN}/shop/warmed:1`,
      '--arch',
      process.arch === 'x64' ? 'x86_64' : process.arch,
    ];
    const { stdout } = await lab.cli([...warm, '--within', '1h']);
    expect([stdout, crossings(open, 'shop/warmed')]).toEqual([
      expect.stringContaining('The next window opens'),
      0,
    ]);
    expect((await lab.json(...warm, '--now')).proxies).toMatchObject([{ state: 'ready', missingBytes: 0 }]);
    expect(crossings(open, 'shop/warmed')).toBe(1);
    expect((await lab.cli(['proxy', 'warm', PROXY, '--image', 'open/none'])).stdout).toMatch(
      /failed.*has no latest in none/,
    );
  });

  step('counts pulls among its hits, and keeps the stored login out of sight', async () => {
    const { status } = await lab.json('proxy', 'show', PROXY);
    expect(JSON.stringify(status)).not.toContain('The registry');
    expect(status.hits).toBeGreaterThan(10);
    const container = `beachhead-proxy-${PROXY}`;
    const texts = [
      await lab.withTemporal(allHistories),
      await sh(n1, `docker inspect ${container}; docker top ${container}; docker logs ${container} 2>&1`),
      succeeded(await lab.cli(['export'])),
    ];
    expect(texts[2]).toContain('corp=shop-login');
    for (const form of [PASSWORD, btoa(LOGIN)]) expect(texts.join()).not.toContain(form);
  });

  step('serves hosts that never pulled an image, with the link cut', async () => {
    await n1.cut(n2, n3, n4);
    const images = [
      `${OPEN}/shop/pos:1`,
      `${OPEN}/shop/warmed:1`,
      `${BASIC}/shop/stored:1`,
      'docker.io/library/base:1',
    ];
    await Promise.all([
      sh(n3, [...images, `${TOKEN}/private/pos:1`].map((image) => `podman pull ${image}`).join(' && ')),
      Promise.all(images.map((image) => pullByCri(n4, image))),
      ...[n1, n2].map((host) => sh(host, `docker pull ${PROXY}/open/shop/warmed:1`)),
    ]);
    await failure(n4, `docker pull ${PROXY}/own/private/pos:1`);
  });
});
