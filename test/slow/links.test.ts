import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { ensureImages } from '../../adapters/engine/image-build';
import { allHistories } from '../../scripts/src/lab/inspection';
import { gatewayAddress, renameGateway, retireGatewayName } from '../../scripts/src/lab/renaming';
import { ensurePrograms } from '../../scripts/src/tools';
import { saved } from '../support/certificates';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hostsFrom, hub, inspect, Lab, sh } from '../support/lab';
import { scratch } from '../support/shell';
import { daemonOn } from '../support/wires';

const [n1, n2, n3, n4, n5] = hostsFrom(1);
const [OLD, NEW] = ['old', 'new'].map(gatewayAddress);
const NODE = 'beachhead-node';
const proxyOn = (host) => `proxy.${host.fqdn}`;
const containerOn = (host) => `beachhead-proxy-${proxyOn(host)}`;
const logOf = async (host, container) =>
  (await sh(host, `${host.engine} logs ${container} 2>&1`)).split('\n');
const hasLogged = (host, container, text: string) =>
  eventually(async () => expect((await logOf(host, container)).join('\n')).toContain(text));

describeWithLab('sites whose network changes', () => {
  const lab = Lab.with(5, { advertise: OLD }, { kinds: { n1: 'podman', n2: 'docker' } });

  const answers = (host) =>
    eventually(async () => expect((await lab.json('node', 'status', host.name)).host).toBeDefined());

  async function onboard(host) {
    await lab.join(host);
    await lab.json('proxy', 'add', proxyOn(host), '--node', host.name);
  }

  /** Makes a new container each time, from the first tarball and the same cache volume. */
  async function runOwnProxy() {
    await sh(
      n5,
      `docker rm -f own; docker run -d --name own --network host --tmpfs /run -v cache:/var/cache/beachhead \
        -v /etc/proxy:/etc/uyuni:ro ${(await ensureImages()).proxy.tag}`,
    );
  }

  const DEAD = 'nameserver 10.77.0.250';
  const WORKING = `nameserver ${hub.address}`;
  const REPLACED = 'echo "$1" >/etc/resolv.new; mv /etc/resolv.new /etc/resolv.conf';
  const LINKED = `mkdir -p /run/dhcp; echo "$1" >/run/dhcp/new; mv /run/dhcp/new /run/dhcp/resolv.conf
    ln -sf /run/dhcp/resolv.conf /etc/resolv.conf`;

  for (const [subject, host, atBoot, write] of [
    ['Podman, with a symlink,', n1, DEAD, LINKED],
    ['Docker 26, with a file that is replaced,', n2, DEAD, REPLACED],
    ['Docker 20, with an empty file that is rewritten,', n3, '', 'echo "$1" >/etc/resolv.conf'],
  ]) {
    thread(subject)("follows the host's resolver when DHCP answers late", async () => {
      const setResolver = (text: string) => host.run(['sh', '-ec', write, 'sh', text]);
      const startTimes = () =>
        Promise.all(
          [NODE, containerOn(host)].map(async (name) => (await inspect(host, name)).State.StartedAt),
        );
      await onboard(host);
      await setResolver(atBoot);
      await sh(host, `${host.engine} stop ${NODE}; ${host.engine} restart ${containerOn(host)}`);
      await sh(host, `${host.engine} start ${NODE}`);
      const started = await startTimes();
      await hasLogged(host, NODE, 'Cannot reach the gateway');

      await setResolver(WORKING);
      await eventually(() => lab.serves(proxyOn(host)));
      await answers(host);
      expect(await startTimes()).toEqual(started);
    });
  }

  thread('a site')('logs one line when an outage starts, and one when it ends', async () => {
    const logs = () => Promise.all([NODE, containerOn(n4)].map((name) => logOf(n4, name)));
    await onboard(n4);
    await hasLogged(n4, containerOn(n4), 'Managed through');
    const before = await logs();
    // The cache and the Salt broker have links of their own, to the parent.
    const since = async () =>
      (await logs()).map((lines, index) =>
        lines.slice(before[index].length).filter((line) => !/parent|Salt/.test(line)),
      );

    // With a refusal in place of silence, the SDK fails and retries many times.
    const rule = `INPUT -s ${n4.address} -p tcp --dport 7443 -j REJECT --reject-with tcp-reset`;
    await sh(hub, `iptables -I ${rule}`);
    await eventually(async () => expect((await since()).map(({ length }) => length)).not.toContain(0));
    // Long enough for another check-in to fail.
    await setTimeout(40_000);
    await sh(hub, `iptables -D ${rule}`);
    const [start, end] = [`Cannot reach the gateway at ${OLD}`, `${OLD} again, after`].map((text) =>
      expect.stringContaining(text),
    );
    await eventually(async () => expect((await since()).map((lines) => lines.at(-1))).toEqual([end, end]));
    expect(await since()).toEqual([
      [start, end],
      [start, end],
    ]);
    expect(before.flat().join('\n')).not.toMatch(/No workflows registered|DeprecationWarning/);
  });

  thread('a node')('moves to an HTTP proxy, and falls back when that hangs', async () => {
    await ensurePrograms(['tinyproxy']);
    const settings = `Port 3128\nListen ${hub.address}\nBasicAuth shop hush\n`;
    const httpProxy = daemonOn(hub, ['tinyproxy', '-d', '-c', saved(settings)]);
    await lab.join(n5);
    await lab.json('node', 'set', 'n5', '--http-proxy', `shop:hush@${hub.address}:3128`);
    await hasLogged(n5, NODE, `Working as n5 through ${OLD} (by http://shop@${hub.address}:3128)`);
    await answers(n5);

    httpProxy.kill('SIGSTOP');
    await eventually(async () =>
      expect((await lab.http('GET', '/nodes/n5')).body.healthReason).toContain('failed its proof'),
    );
    await answers(n5);
    expect((await lab.cli(['node', 'status', 'n5'])).stdout).toMatch(
      /Gateway: .*directly\nFailed its proof: /,
    );
    httpProxy.kill('SIGKILL');
    await lab.json('node', 'set', 'n5', '--unset', 'http-proxy');
    const histories = await lab.withTemporal(allHistories);
    expect(
      histories + (await logOf(n5, NODE)).join() + (await sh(hub, `cat ${hub.folder}/log/server.log`)),
    ).not.toContain('hush');
  });

  thread('a proxy')('that its user runs reports to the server', async () => {
    await lab.json('proxy', 'add', proxyOn(n5));
    const tarball = join(scratch(), 'proxy.tar.gz');
    await lab.json('proxy', 'config', proxyOn(n5), '-o', tarball);
    const { archive } = (await ensureImages()).proxy;
    await sh(n5, `mkdir /etc/proxy; tar -xzf ${tarball} -C /etc/proxy; docker load -i ${archive}`);
    await runOwnProxy();
    await hasLogged(n5, 'own', `Managed through ${OLD}`);
  });

  describe('and whose hub is renamed', () => {
    const needOld = async () =>
      (await lab.json('addresses')).addresses.find(({ advertised }) => !advertised).neededBy;
    const containerIds = () =>
      Promise.all([n1, n2, n3, n4].map(async (host) => (await inspect(host, containerOn(host))).Id));

    test('move to the new name, even after being off, and keep their containers', async () => {
      const before = await containerIds();
      await sh(n3, `docker stop ${NODE}`);
      await renameGateway('new');
      // This makes each proxy check in now, and not in five minutes.
      const showProxies = () =>
        Promise.all([n1, n2, n3, n4, n5].map((host) => lab.json('proxy', 'show', proxyOn(host))));
      await eventually(async () => {
        await showProxies();
        expect(await needOld()).toEqual(['node/n3']);
      });
      await sh(n3, `docker start ${NODE}`);
      await eventually(async () => expect(await needOld()).toEqual([]));
      await lab.json('cert', 'renew');
      expect(await containerIds()).toEqual(before);
    });

    test('remember it in a new container, when the old name is gone', async () => {
      await retireGatewayName('old');
      await runOwnProxy();
      await sh(n3, `docker restart ${NODE}`);
      await hasLogged(n5, 'own', `Managed through ${NEW}`);
      await Promise.all([n1, n2, n3, n4, n5].map(answers));
    });
  });
});
