import { localEngine } from '../../../adapters/engine/connect';
import { HOST_SOCKETS } from '../../../model/sites/engine';
import { aptInstallScript, SAMPLE_GREETING } from '../../../scripts/src/sample-parent';
import { eventually } from '../../support/conditions';
import { hostsFrom, inspect, n1, paste, sh, type Lab } from '../../support/lab';
import { outcomeOf } from '../../support/shell';
import { workerImage } from '../../support/swarm';
import { addFirstProxy } from './onboarding';

const [client] = hostsFrom(5);
const [FQDN, SECOND] = ['proxy.n1.lab.test', 'second.n1.lab.test'];

export function podmanHost(lab: Lab, step) {
  const openPorts = async () => {
    const [live, saved] = (
      await sh(n1, 'firewall-cmd --list-ports; firewall-cmd --permanent --list-ports')
    ).split('\n');
    expect(saved).toBe(live);
    return live.split(' ').sort();
  };
  const FIRST_PORTS = ['443/tcp', '4505/tcp', '4506/tcp', '69/udp', '80/tcp'];

  step('joins from the pasted line alone, as root', async () => {
    const { joinCommand } = await lab.invite('n1');
    const asNobody = n1.command(['runuser', '-u', 'nobody', 'sh']);
    expect(await outcomeOf(asNobody, { input: joinCommand })).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('rootless'),
    });

    expect(await paste(n1, joinCommand)).toMatchObject({
      status: 0,
      stdout: 'This host has joined as n1.\n',
    });
    await lab.json('node', 'wait', 'n1');
    expect((await lab.json('node', 'status', 'n1')).host).toMatchObject({ engineKind: 'podman' });
  });

  step("runs a proxy that apt installs through, with exactly the proxy's ports opened", async () => {
    expect(await addFirstProxy(lab, n1, '--tftp')).toContain(
      "n1: Opened 80/tcp, 443/tcp, 4505/tcp, 4506/tcp, 69/udp in firewalld's zone public",
    );
    expect(await openPorts()).toEqual(FIRST_PORTS);
    const { pem } = await lab.json('cert', 'root', 'serving');
    expect(await client.run(['sh', '-c', aptInstallScript(`https://${FQDN}`)], pem)).toBe(
      `${SAMPLE_GREETING}\n`,
    );
  });

  step('serves after a power cut, without the container that a replacement had stopped', async () => {
    const labels =
      '--label io.beachhead.role=proxy --restart unless-stopped --network none --entrypoint sleep';
    await sh(
      n1,
      `podman create --name beachhead-proxy-${FQDN}_previous ${labels} ${await workerImage(lab)} infinity`,
    );
    await n1.reboot();
    await eventually(() => lab.serves(FQDN));
    await eventually(async () => expect((await lab.json('node', 'status', 'n1')).host).toBeDefined());
    expect((await inspect(n1, `beachhead-proxy-${FQDN}_previous`)).State.Running).toBe(false);
    await sh(n1, `podman rm -v beachhead-proxy-${FQDN}_previous`);
  });

  step('warns of a filtered proxy under --no-firewall, and changes nothing', async () => {
    await sh(n1, 'firewall-cmd --add-port 7001/tcp && firewall-cmd --permanent --add-port 7001/tcp');
    const ports = ['--http-port', '7000', '--https-port', '7001'];
    expect(
      (await lab.json('proxy', 'add', SECOND, '--node', 'n1', ...ports, '--no-firewall')).warnings,
    ).toEqual([
      `${SECOND} answers on loopback, but the firewall of n1 filters 7000/tcp from outside. Let its clients in there.`,
    ]);
    expect(await openPorts()).toEqual([...FIRST_PORTS, '7001/tcp'].sort());
  });

  step("follows a change of ports, and at a removal closes all but the operator's own", async () => {
    expect((await lab.json('proxy', 'set', SECOND, '--firewall')).warnings).toEqual([]);
    expect((await lab.cli(['proxy', 'set', SECOND, '--http-port', '7002'])).stderr).toMatch(
      /Opened 7002\/tcp[^]*Closed 7000\/tcp/,
    );
    expect((await lab.cli(['proxy', 'remove', SECOND])).stderr).toContain(
      "n1: Closed 7002/tcp in firewalld's zone public",
    );
    expect(await openPorts()).toEqual([...FIRST_PORTS, '7001/tcp'].sort());
  });

  step('finds its engine again after the socket has been made anew', async () => {
    await sh(n1, 'systemctl stop podman.service podman.socket; systemctl start podman.socket');
    await eventually(async () => expect((await lab.json('node', 'status', 'n1')).host).toBeDefined());
  });

  step('does not take a failed copy into a container for a good one', async () => {
    await sh(
      n1,
      `mount -t tmpfs -o size=4k tmpfs /mnt; podman create --name full -v /mnt:/mnt ${await workerImage(lab)}`,
    );
    const files = [{ name: 'large', mode: 0o600, content: Buffer.alloc(8192, 1) }];
    await expect(
      localEngine(n1.pathOf(HOST_SOCKETS.podman)).writeFiles('full', '/mnt', files),
    ).rejects.toThrow('could not copy files');
    await sh(n1, 'podman rm full');
  });

  step('is refused for a swarm, by name', async () => {
    await lab.json('cluster', 'create', 'never', '--driver', 'swarm', '--init-node', 'n1');
    expect(await lab.cli(['cluster', 'join', 'never', 'n1'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('its engine is Podman, which has no swarm mode'),
    });
  });
}
