import { setTimeout } from 'node:timers/promises';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, n4, sh } from '../support/lab';

const NODE = 'beachhead-node';
const proxyOn = (host) => `proxy.${host.fqdn}`;
const containerOn = (host) => `beachhead-proxy-${proxyOn(host)}`;
const logOf = async (host, container) =>
  (await sh(host, `${host.engine} logs ${container} 2>&1`)).split('\n');

async function onboard(lab: Lab, host) {
  await lab.join(host);
  await lab.json('proxy', 'add', proxyOn(host), '--node', host.name);
}

describeWithLab('a site whose network changes', () => {
  const lab = Lab.with(4, {}, { kinds: { n1: 'podman', n2: 'docker' } });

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
      await onboard(lab, host);
      await setResolver(atBoot);
      await sh(host, `${host.engine} restart ${containerOn(host)} ${NODE}`);
      const started = await startTimes();
      await eventually(async () =>
        expect((await logOf(host, NODE)).join()).toContain('Cannot reach the gateway'),
      );

      await setResolver(WORKING);
      await eventually(() => lab.serves(proxyOn(host)));
      await eventually(async () => expect((await lab.json('node', 'status', host.name)).host).toBeDefined());
      expect(await startTimes()).toEqual(started);
    });
  }

  thread('a site')('logs one line when an outage starts, and one when it ends', async () => {
    const logs = () => Promise.all([NODE, containerOn(n4)].map((name) => logOf(n4, name)));
    await onboard(lab, n4);
    await eventually(async () => expect((await logs())[1].join()).toContain('Managed through'));
    const before = await logs();
    // The cache and the Salt broker have links of their own, to the parent.
    const since = async () =>
      (await logs()).map((lines, index) =>
        lines.slice(before[index].length).filter((line) => !/parent|Salt/.test(line)),
      );

    await n4.cut();
    await eventually(async () => expect((await since()).map(({ length }) => length)).not.toContain(0));
    // Long enough for further check-ins to fail, and for the SDK to retry many times.
    await setTimeout(70_000);
    await n4.heal();
    console.log((await logs()).flat().join('\n'));
    const lines = [
      expect.stringContaining('Cannot reach the gateway at hub.lab.test:7443'),
      expect.stringMatching(/hub.lab.test:7443 again, after \d/),
    ];
    await eventually(async () =>
      expect((await since()).map((each) => each.at(-1))).toEqual([lines[1], lines[1]]),
    ).finally(async () => console.log((await logs()).flat().join('\n')));
    expect(await since()).toEqual([lines, lines]);
    expect(before.flat().join('\n')).not.toMatch(/No workflows registered|DeprecationWarning/);
  });
});
