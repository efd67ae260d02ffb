import { spawn, type ChildProcess } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { CLI } from '../../adapters/system/installation';
import { freePort } from '../../adapters/system/ports';
import { findOnPath } from '../../adapters/system/programs';
import { SAMPLE_GREETING, aptInstallScript } from '../../scripts/src/sample-parent';
import { describeWithLab, eventually } from '../support/conditions';
import { emulateArm64, standInBase } from '../support/emulation';
import { hub, inspect, Lab, n1, n2, sh } from '../support/lab';
import { adopt, stopEverything } from '../support/server';
import { outcomeOf, scratch, succeeded } from '../support/shell';

const BASE = 'library/node:24-trixie-slim';
const BUILD_BOUND = 30 * 60_000;

// The operator's machine has Podman alone. A registry on loopback stands in for the one that has the base image.
describeWithLab('images for two platforms, built by Podman', () => {
  let emulatedProxy: ChildProcess;
  // It runs under unshare, which ignores the signal that stopEverything sends.
  afterAll(() => void emulatedProxy?.kill('SIGKILL'));
  afterAll(stopEverything);
  const lab = Lab.with(2);
  const folder = scratch();
  const env = { HOME: folder, PATH: join(folder, 'bin'), BUILDAH_ISOLATION: 'chroot' };
  let emulation: string[], registry: string;

  const asOperator = async (...words: string[]) =>
    succeeded(await outcomeOf([findOnPath('nsenter'), ...emulation, ...words], { env })).trim();
  const podman = (...words: string[]) => asOperator('podman', ...words);
  const push = (...flags: string[]) => asOperator(process.execPath, CLI, 'image', 'push', ...flags);

  async function publishBase(edition: string) {
    for (const architecture of ['amd64', 'arm64']) {
      const settings = ['--change', `LABEL edition=${edition}`];
      const tar = await standInBase(architecture, emulation);
      await podman('import', '--arch', architecture, ...settings, tar, `localhost/base:${architecture}`);
    }
    const both = ['amd64', 'arm64'].map((each) => `containers-storage:localhost/base:${each}`);
    await podman('manifest', 'create', edition, ...both);
    await eventually(() => podman('manifest', 'push', '--all', edition, `docker://${registry}/${BASE}`));
  }

  beforeAll(async () => {
    emulation = await emulateArm64();
    registry = `127.0.0.1:${await freePort()}`;
    const files = {
      CONTAINERS_REGISTRIES_CONF: `[[registry]]\nprefix = "docker.io"\nlocation = "${registry}"\ninsecure = true
        [[registry]]\nlocation = "${registry}"\ninsecure = true`,
      CONTAINERS_STORAGE_CONF: `[storage]\ndriver = "overlay"\ngraphroot = "${folder}/root"\nrunroot = "${folder}/run"`,
      CONTAINERS_CONF: `[containers]\ndefault_ulimits = ["nofile=16384:16384", "nproc=4096:4096"]
        [engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\ntmp_dir = "${folder}/tmp"`,
      REGISTRY: stringify({
        version: '0.1',
        http: { addr: registry },
        storage: { filesystem: { rootdirectory: join(folder, 'registry') } },
      }),
    };
    for (const [name, text] of Object.entries(files)) writeFileSync((env[name] = join(folder, name)), text);
    adopt(spawn('docker-registry', ['serve', env.REGISTRY], { stdio: 'ignore' }));
    mkdirSync(env.PATH);
    for (const name of ['podman', 'iptables']) symlinkSync(findOnPath(name), join(env.PATH, name));
    Object.assign(env, { BEACHHEAD_URL: lab.apiUrl, BEACHHEAD_TOKEN: lab.apiToken });

    await publishBase('old');
    await podman('pull', `docker.io/${BASE}`);
    await publishBase('new');
  }, BUILD_BOUND);

  test(
    '--rebuild takes the newest base, and a node runs the result',
    async () => {
      expect(await push('--rebuild')).not.toContain('had these already');
      await lab.join(n1);
      await lab.json('proxy', 'add', `proxy.${n1.fqdn}`, '--node', 'n1');
      await lab.serves(`proxy.${n1.fqdn}`);
      expect((await inspect(n1, `beachhead-proxy-proxy.${n1.fqdn}`)).Config).toMatchObject({
        Labels: { edition: 'new' },
        Healthcheck: { Test: expect.arrayContaining(['health']) },
      });
    },
    BUILD_BOUND,
  );

  test(
    '--platform adds arm64 under the same tags, and leaves the amd64 node as it is',
    async () => {
      const platforms = ['linux/amd64', 'linux/arm64'];
      const before = await lab.json('image', 'list');
      await push('--platform', 'linux/arm64');
      expect(await lab.json('image', 'list')).toMatchObject(
        before.map(({ reference }) => ({ reference, platforms })),
      );
      expect((await lab.json('upgrade', '--all', '--dry-run')).sites).toEqual([]);
    },
    BUILD_BOUND,
  );

  test('a second push does nothing', async () => {
    const built = await podman('images', '--all', '--quiet');
    expect(await push()).toContain('The server had these already.');
    expect(await podman('images', '--all', '--quiet')).toBe(built);
  });

  test(
    'the arm64 proxy serves apt, carries Salt and takes steps from the server, under qemu',
    async () => {
      const fqdn = `proxy.${n2.fqdn}`;
      const { reference } = (await lab.json('image', 'list')).find(({ role }) => role === 'proxy');
      const [{ Architecture, Config }] = JSON.parse(await podman('image', 'inspect', reference));
      expect(Architecture).toBe('arm64');

      await lab.json('proxy', 'add', fqdn);
      await sh(hub, `beachhead proxy config ${fqdn} -o ${folder}/config.tar.gz`);
      // The user namespace does not own n2's network, so its root may not take low ports there.
      await sh(n2, 'sysctl net.ipv4.ip_unprivileged_port_start=0');
      const root = await podman('mount', await podman('create', '--network', 'none', reference));
      const script = `cd ${root}
      mkdir -p etc/uyuni var/cache/beachhead var/log/beachhead; tar -xzf ${folder}/config.tar.gz -C etc/uyuni
      echo nameserver ${hub.address} >etc/resolv.conf
      mount -t proc proc proc; mount --rbind /dev dev; exec chroot . env -i "$@"`;
      const inside = [
        'nsenter',
        ...emulation,
        'unshare',
        '--mount',
        '--pid',
        '--kill-child',
        'sh',
        '-ec',
        script,
        'sh',
      ];
      emulatedProxy = spawn(
        'nsenter',
        [`--net=/run/netns/${n2.namespace}`, ...inside, ...Config.Env, ...Config.Entrypoint],
        { stdio: 'ignore' },
      );

      await eventually(() => lab.serves(fqdn));
      const { pem } = await lab.json('cert', 'root', 'serving');
      expect(await n1.run(['sh', '-c', aptInstallScript(`https://${fqdn}`)], pem)).toBe(
        `${SAMPLE_GREETING}\n`,
      );
      // A ZeroMQ peer begins its greeting with this byte.
      await eventually(async () =>
        expect(await sh(n1, `bash -c 'head -c1 </dev/tcp/${fqdn}/4506' | od -An -tx1`)).toBe('ff'),
      );
      await eventually(async () =>
        expect((await lab.json('cert', 'renew', fqdn)).outcomes.map(({ state }) => state)).toEqual([
          'renewed',
          'renewed',
        ]),
      );
    },
    BUILD_BOUND,
  );
});
