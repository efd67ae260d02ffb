import { ensureImages } from '../../adapters/engine/image-build';
import { trafficOf } from '../../scripts/src/lab/inspection';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, sh, thingsOn } from '../support/lab';
import { scratch } from '../support/shell';
import { dockerHost } from './hosts/docker';
import { checkLogs } from './hosts/logs';
import { podmanHost } from './hosts/podman';

// n1 has Podman and firewalld, and n2 has Docker's containerd store and ufw. Both have systemd.
describeWithLab('hosts as operators have them', () => {
  const lab = Lab.with(5, {}, { kinds: { n1: 'podman', n2: 'docker' } });

  podmanHost(lab, thread('a Podman host'));
  dockerHost(lab, thread('a Docker host'));

  describe('both', () => {
    const [hosts, folder] = [[n1, n2], scratch()];

    /** Pushes the real image with one more layer. */
    async function push(role: string, version: string, instruction = '') {
      const { tag, archive } = (await ensureImages())[role];
      await sh(
        hub,
        `set -e; cd ${folder}; docker image inspect ${tag} >/dev/null || docker load -i ${archive}
        mkdir -p context; date >context/new; printf 'FROM ${tag}\\nCOPY new /new\\n${instruction}\\n' >context/Dockerfile
        docker build -q -t ${tag}.${version} context; docker save ${tag}.${version} >image.tar; beachhead image push image.tar`,
      );
      return `${tag}.${version}`;
    }

    test('are upgraded with only the new layers on their links', async () => {
      const tags = [await push('node', 'two'), await push('proxy', 'two')];
      const before = await Promise.all(hosts.map(trafficOf));
      expect((await lab.json('upgrade', 'n1', 'n2')).sites).toMatchObject([
        { state: 'upgraded' },
        { state: 'upgraded' },
      ]);
      for (const [index, host] of hosts.entries()) {
        expect((await trafficOf(host)).received - before[index].received).toBeLessThan(2 * 2 ** 20);
        const containers = ['beachhead-node', `beachhead-proxy-proxy.${host.fqdn}`];
        expect(
          await Promise.all(containers.map(async (name) => (await inspect(host, name)).Config.Image)),
        ).toEqual(tags);
        await lab.serves(`proxy.${host.fqdn}`);
      }
    });

    test('have logs that can be followed, and that outlast their containers', () =>
      Promise.all([checkLogs(lab, n1, 'podman'), checkLogs(lab, n2, 'docker')]));

    test("keep a removed proxy's last lines", async () => {
      const fqdn = `gone.${n2.fqdn}`;
      await lab.json('proxy', 'add', fqdn, '--node', 'n2', '--http-port', '9080', '--https-port', '9443');
      await sh(n2, 'curl -s -o /dev/null http://localhost:9080/last-words');
      const log = async () => (await lab.json('node', 'logs', 'n2', '--proxy', fqdn)).log;
      await eventually(async () => expect(await log()).toContain('last-words'));
      await lab.json('proxy', 'remove', fqdn);
      expect(await thingsOn(n2, fqdn)).toEqual([]);
      expect(await log()).toContain('last-words');
    });

    test('Podman puts the old worker back if the new one is broken', async () => {
      await push('node', 'broken', 'ENTRYPOINT ["false"]');
      expect(JSON.parse((await lab.cli(['upgrade', 'n1', '--json'])).stdout).sites).toMatchObject([
        { state: 'failed', reason: expect.stringMatching(/The old worker is back.*kept stopping/) },
      ]);
      await eventually(async () =>
        expect(await thingsOn(n1, 'beachhead-node')).toEqual(['container beachhead-node']),
      );
    });

    test('are left as they were by `uninstall`', async () => {
      expect(await sh(n1, 'beachhead uninstall')).toMatch(/Removed the rules for 80\/tcp[^]*Removed unit/);
      expect(await sh(n1, 'firewall-cmd --list-ports; firewall-cmd --permanent --list-ports')).toBe(
        '7001/tcp\n7001/tcp',
      );
      expect(await sh(n1, 'podman images -q; find /etc/systemd -name "beachhead*"')).toBe('');
      expect(await thingsOn(n1)).toEqual([]);

      await sh(n2, 'beachhead uninstall');
      expect(await sh(n2, 'ufw show added')).not.toContain('beachhead');
    });
  });
});
