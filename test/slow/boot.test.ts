import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ensureImages } from '../../adapters/engine/image-build';
import { sha256 } from '../../adapters/pki/digest';
import { hub } from '../../scripts/src/lab/host';
import { awaitServer, S3_PORT } from '../../scripts/src/lab/hub';
import { LabCobbler } from '../support/cobbler';
import { describeWithLab, eventually } from '../support/conditions';
import { Lab, n1, n2, n3, paste, sh } from '../support/lab';
import { outcomeOf, scratch, succeeded } from '../support/shell';
import { plant } from '../support/trees';
import { daemonOn } from '../support/wires';

const [FIRST, CHAINED] = ['proxy.n1.lab.test', 'proxy.n2.lab.test'];
const CONTAINER = `beachhead-proxy-${FIRST}`;
const PER_MAC = 'pxelinux.cfg/01-52-54-00-12-34-56';
const MiB = 1 << 20;

const menuFor = (name: string, address: string) =>
  `label till\r\n append inst.ks=http://${name}/ks repo=http://${address}/os other=http://not${hub.fqdn}/\r\n` +
  ` append nfsroot=${hub.address}:/srv inst.syslog=${hub.fqdn} url=ftp://${hub.fqdn}/a.iso\r\n`;

// A node runs the first proxy on n1's network. The one below it runs on n2, behind a published port. Cobbler is on n3.
describeWithLab('boot files', () => {
  const lab = Lab.with(3);
  const image = randomBytes(100 * MiB);
  const loader = Buffer.from(`\0http://${hub.fqdn}/`);
  const tree = plant({
    [PER_MAC]: menuFor(hub.fqdn, hub.address),
    'grub/system/52:54:00:12:34:56': `linux (http,${FIRST})/k`,
    'grub/system_link/till': { link: '../system/52:54:00:12:34:56' },
    'grub/images': { link: '../images' },
    'grub/grub.efi': loader,
    'images/Rocky9:1:Org/initrd.img': image,
    'images2/': {},
    empty: '',
  });

  const sync = (...flags: string[]) => lab.json('cobbler', 'sync', '--trigger', '--tree', tree, ...flags);

  /** With tftp-hpa, which knows no options and so takes blocks of 512 bytes. */
  async function get(fqdn: string, path: string) {
    const file = join(scratch(), 'file');
    const said = await paste(n3, `tftp -4 -l -m binary ${fqdn} -c get '${path}' ${file}`);
    expect(said).toEqual({ status: 0, stdout: '', stderr: '' });
    return readFileSync(file);
  }
  const text = async (fqdn: string, path: string) => String(await get(fqdn, path));

  async function runChained() {
    const { tag } = (await ensureImages()).proxy;
    await sh(
      n2,
      `docker rm -fv proxy; docker run -d --name proxy -p 69:69/udp --tmpfs /run -v /etc/proxy:/etc/uyuni:ro ${tag}`,
    );
    await eventually(async () => expect((await lab.json('proxy', 'show', CHAINED)).status.online).toBe(true));
  }

  beforeAll(async () => {
    await lab.join(n1);
    await lab.json('proxy', 'add', FIRST, '--node', 'n1', '--tftp');
    await lab.json('proxy', 'add', CHAINED, '--server', FIRST, '--tftp');
    const tarball = join(scratch(), 'proxy.tar.gz');
    await lab.json('proxy', 'config', CHAINED, '-o', tarball);
    // It cannot reach the bucket, so its blobs come through the gateway.
    await sh(
      n2,
      `mkdir /etc/proxy && tar -xzf ${tarball} -C /etc/proxy && docker load -i ${(await ensureImages()).proxy.archive}
      iptables -I FORWARD -p tcp --dport ${S3_PORT} -j REJECT`,
    );
    await runChained();
  });

  test('a first sync says what each proxy fetched, and its tree equals the source but for names', async () => {
    const { proxies } = await lab.json('cobbler', 'sync', '--tree', tree);
    expect(proxies).toMatchObject([FIRST, CHAINED].map((fqdn) => ({ fqdn, state: 'current', files: 4 })));
    expect(proxies.map(({ bytes }) => Math.floor(bytes / MiB))).toEqual([100, 100]);

    const copy = scratch();
    await sh(n1, `docker exec ${CONTAINER} tar -C /srv/tftpboot -c . | tar -xC ${copy}`);
    expect((await outcomeOf(['diff', '-rq', tree, copy])).stdout).toBe(
      `Files ${tree}/${PER_MAC} and ${copy}/${PER_MAC} differ\n`,
    );
    expect((await lab.json('proxy', 'show', FIRST)).status.bootFiles).toMatchObject({ files: 6 });
  });

  test.each([
    ['on the host network', FIRST, n1.address],
    ['behind a published port', CHAINED, n2.address],
  ])('a TFTP client gets 100 MiB and its rewritten file from a proxy %s', async (_, fqdn, address) => {
    expect(sha256(await get(fqdn, '/grub/images/Rocky9:1:Org/initrd.img'))).toBe(sha256(image));
    expect(await text(fqdn, PER_MAC)).toBe(menuFor(fqdn, address));
    expect(await text(fqdn, 'grub/system_link/till')).toBe(`linux (http,${fqdn})/k`);
    expect(await get(fqdn, 'grub/grub.efi')).toEqual(loader);

    const trace = await paste(n3, `curl -v --tftp-blksize 9000 -o /dev/null tftp://${fqdn}/${PER_MAC}`);
    expect(trace.stderr).toContain('option=(blksize) value=(1468)');
    expect(trace.stderr).toContain(`option=(tsize) value=(${menuFor(fqdn, address).length})`);
  });

  test('TFTP takes no file, and gives none from outside the tree', async () => {
    expect((await paste(n3, `tftp -4 ${FIRST} -c put /etc/hosts new`)).stdout).toContain(
      'unsupported request',
    );
    for (const path of ['../manifest', 'grub/../../manifest', '/etc/passwd', 'new'])
      await expect(get(FIRST, path)).rejects.toThrow(/Error code [12]/);
  });

  test('one changed file moves that file alone; a transfer under way keeps its version, and a dropped file lingers', async () => {
    const [before, after] = [randomBytes(MiB), randomBytes(MiB)];
    plant({ kernel: before }, tree);
    await sync();

    // The client stalls when the pipe is full, and goes on when the gate opens.
    const gate = scratch();
    const transfer = sh(
      n3,
      `curl -sS tftp://${FIRST}/kernel | { dd bs=1 count=1; touch ${gate}/begun; until [ -e ${gate}/open ]; do sleep 0.05; done; cat; } | sha256sum`,
    );
    await eventually(() => readFileSync(join(gate, 'begun')));
    plant({ kernel: after }, tree);
    rmSync(join(tree, 'grub/grub.efi'));
    const synced = await sync();
    plant({ open: '' }, gate);

    expect(synced.proxies).toMatchObject([1, 2].map(() => ({ files: 1, bytes: MiB })));
    expect(await transfer).toContain(sha256(before));
    expect([sha256(await get(FIRST, 'kernel')), await get(FIRST, 'grub/grub.efi')]).toEqual([
      sha256(after),
      loader,
    ]);
    expect(await sh(n1, `docker exec ${CONTAINER} ls /srv/tftpboot/grub`)).not.toContain('grub.efi');
  });

  test('distributing again mends a file that was changed on the proxy', async () => {
    await sh(n1, `docker exec ${CONTAINER} dd if=/dev/zero of=/srv/tftpboot/kernel count=1 conv=notrunc`);
    expect((await lab.json('cobbler', 'sync', '--proxy', FIRST)).proxies).toMatchObject([{ files: 1 }]);
    expect(sha256(await get(FIRST, 'kernel'))).toBe(sha256OfSource('kernel'));
  });

  test('a sync that is killed midway leaves the old tree whole, and resumes after a restart', async () => {
    const [old, large] = [sha256OfSource('kernel'), randomBytes(10 * MiB)];
    await lab.json('proxy', 'set', FIRST, '--bandwidth', '8Mbit');
    plant({ kernel: large, [PER_MAC]: 'new menu' }, tree);
    const { operation } = await sync('--proxy', FIRST, '--no-wait');
    const volume = await sh(n1, `docker volume inspect -f '{{.Mountpoint}}' ${CONTAINER}_cache`);
    const held = async () => Number(await sh(n1, `stat -c %s ${volume}/boot/files/${sha256(large)}`));
    await eventually(async () => expect(await held()).toBeGreaterThan(3 * MiB));

    // With the server away, the proxy can only show what it has.
    await sh(hub, 'iptables -I INPUT -p tcp --dport 7443 -j REJECT');
    await sh(n1, `docker kill ${CONTAINER} && docker start ${CONTAINER}`);
    await sh(hub, 'kill -9 $(cat /run/server.service)');
    const kept = await held();
    expect(kept).toBeLessThan(large.length);
    await eventually(async () => expect(await text(FIRST, PER_MAC)).toBe(menuFor(FIRST, n1.address)));
    expect(sha256(await get(FIRST, 'kernel'))).toBe(old);

    await awaitServer();

    await sh(hub, 'iptables -D INPUT -p tcp --dport 7443 -j REJECT');
    expect((await lab.ended(operation.id)).result.proxies).toMatchObject([
      { state: 'current', bytes: large.length - kept },
    ]);
    expect(await text(FIRST, PER_MAC)).toBe('new menu');
    expect(sha256(await get(FIRST, 'kernel'))).toBe(sha256(large));
    await lab.json('proxy', 'set', FIRST, '--unset', 'bandwidth');
  });

  test('an offline proxy holds nobody up, and it and an exchanged container catch up unasked', async () => {
    await sh(n2, 'docker pause proxy');
    plant({ news: 'first' }, tree);
    expect((await sync()).proxies).toMatchObject([{ state: 'current' }, { fqdn: CHAINED, state: 'offline' }]);
    plant({ news: 'newest' }, tree);
    await sync('--proxy', FIRST);

    await sh(n2, 'docker unpause proxy');
    await eventually(async () => expect(await text(CHAINED, 'news')).toBe('newest'));
    await runChained();
    await eventually(async () => expect(await text(CHAINED, 'news')).toBe('newest'));
  });

  test("outside a site's window it waits, unless told not to", async () => {
    const hour = new Date().getUTCHours();
    await lab.json('proxy', 'set', CHAINED, '--window', `${(hour + 3) % 24}:00-${(hour + 4) % 24}:00 UTC`);
    plant({ news: 'urgent' }, tree);
    expect((await sync()).proxies[1]).toMatchObject({
      state: 'waiting',
      bytes: 0,
      reason: expect.stringContaining('window opens at'),
    });
    expect(await text(CHAINED, 'news')).toBe('newest');
    expect((await sync('--now')).proxies[1]).toMatchObject({ state: 'current' });
    expect(await text(CHAINED, 'news')).toBe('urgent');
    await lab.json('proxy', 'remove', CHAINED);
  });

  test("after the proxy's port is moved, a rewritten line leads to the parent's file", async () => {
    const source = `http://${hub.fqdn}/debian/Packages`;
    plant({ 'grub/moved.cfg': `(http,${hub.fqdn}:443) ${source}` }, tree);
    await sync();
    await lab.json('proxy', 'set', FIRST, '--http-port', '8080');
    const url = `http://${FIRST}:8080/debian/Packages`;
    await eventually(async () =>
      expect(await text(FIRST, 'grub/moved.cfg')).toBe(`(http,${FIRST}:8080) ${url}`),
    );
    expect(await sh(n3, `curl -fsS ${url}`)).toContain('Package: beachhead-hello');
    await lab.json('proxy', 'set', FIRST, '--http-port', '80');
  });

  describe('from a real Cobbler', () => {
    const cobbler = new LabCobbler(n3);
    const url = `http://${n3.fqdn}`;
    const syncs = async () =>
      (await lab.json('operation', 'list', '--limit', '200')).filter(({ type }) => type === 'cobblerSync');
    const runs = async () => Number(await sh(n3, 'ls /var/log/cobbler/tasks | grep -c _Sync_'));

    beforeAll(async () => {
      daemonOn(hub, ['socat', 'TCP-LISTEN:7481,fork,reuseaddr', 'TCP:127.0.0.1:7480']);
      const { token } = await lab.json('token', 'create', 'cobbler', '--role', 'uploader');
      await cobbler.start(`BEACHHEAD_URL=http://${hub.fqdn}:7481\nBEACHHEAD_TOKEN=${token}`);
      await cobbler.run(
        `cobbler distro add --name Debian:1:Org --kernel /srv/cobbler/vmlinuz --initrd /srv/cobbler/initrd.img --breed redhat
        cobbler profile add --name tills --distro Debian:1:Org --autoinstall default.ks --kernel-options 'console=ttyS0 earlyprintk=serial'
        cobbler system add --name till1 --profile tills --interface eth0 --mac 52:54:00:12:34:56 --netboot-enabled true`,
      );
      succeeded(await lab.cli(['secret', 'set', 'cobbler'], 'cobbler'));
    });

    test('the workflow runs its sync once, and QEMU boots through the proxy with the rewritten command line', async () => {
      const before = await syncs();
      expect((await lab.json('cobbler', 'sync', '--url', url)).proxies).toMatchObject([
        { fqdn: FIRST, state: 'current' },
      ]);
      await eventually(async () => expect(await syncs()).toHaveLength(before.length + 1));
      expect(await runs()).toBe(1);
      await lab.keepHistory('cobbler-sync-by-url', await lab.lastOf('cobblerSync'));
      for (const path of [
        'pxelinux.cfg/default',
        'grub/system_link/till1',
        'grub/x86_64_menu_items.cfg',
        'ipxe/default.ipxe',
      ]) {
        const source = await n3.run(['cat', `/srv/tftpboot/${path}`]);
        expect(source).toContain(`http://cobbler.${n3.fqdn}/`);
        expect(await text(FIRST, path)).toBe(source.replaceAll(`cobbler.${n3.fqdn}`, FIRST));
      }

      await sh(hub, 'ip tuntap add till mode tap && ip link set till master lab0 up');
      daemonOn(hub, [
        'dnsmasq',
        '--no-daemon',
        '--conf-file=/dev/null',
        '--port=0',
        '--leasefile-ro',
        '--no-ping',
        '--dhcp-range=10.77.0.250,10.77.0.250',
        `--dhcp-boot=pxelinux.0,,${n1.address}`,
      ]);
      const serial = join(scratch(), 'serial');
      const machine = daemonOn(hub, [
        ...[
          'qemu-system-x86_64',
          '-m',
          '512',
          '-nographic',
          '-monitor',
          'none',
          '-serial',
          `file:${serial}`,
          '-boot',
          'n',
        ],
        ...['-nic', 'tap,ifname=till,script=no,downscript=no,model=virtio-net-pci,mac=52:54:00:12:34:56'],
      ]);
      const line = await eventually(() => {
        expect(readFileSync(serial, 'latin1')).toMatch(/Command line: .*\r?\n/);
        return /Command line: .*/.exec(readFileSync(serial, 'latin1'))[0];
      }).finally(() => machine.kill());
      expect(line).toContain(`=http://${FIRST}/cblr/svc/op/autoinstall/system/till1`);
      expect(line).not.toContain(n3.fqdn);
    });

    test("Cobbler's own sync, and a change to one machine, reach the proxy by the trigger", async () => {
      await cobbler.run('cobbler system edit --name till1 --kernel-options edited=1 && cobbler sync');
      await eventually(async () => expect(await text(FIRST, PER_MAC)).toContain('edited=1'));

      await cobbler.run(`ln -s ../sync/post/beachhead /srv/cobbler/triggers/change/
        cobbler system edit --name till1 --netboot-enabled false
        rm /srv/cobbler/triggers/change/beachhead`);
      await eventually(async () => expect(await text(FIRST, PER_MAC)).toContain('localboot'));
      expect(await runs()).toBe(2);
    });

    test("a failure there fails the workflow with Cobbler's log, and a wrong password says so", async () => {
      const { snapshot } = (await lab.http('GET', '/boot-files')).body;
      await cobbler.run('mv /srv/cobbler/vmlinuz /srv/cobbler/away');
      expect(await lab.cli(['cobbler', 'sync', '--url', url])).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/Cobbler's sync failed[^]*No kernel found/),
      });
      // That sync has left its tree half-built.
      const byHand = await paste(
        n3,
        'set -a; . /etc/beachhead/cobbler.env; beachhead cobbler sync --tree /srv/tftpboot',
      );
      expect(byHand).toMatchObject({ status: 1, stderr: expect.stringContaining('half-built') });
      expect((await lab.http('GET', '/boot-files')).body.snapshot).toBe(snapshot);

      expect((await lab.cli(['cobbler', 'sync', '--url', url, '--user', 'nobody'])).stderr).toContain(
        'login failed',
      );
    });
  });

  function sha256OfSource(path: string) {
    return sha256(readFileSync(join(tree, path)));
  }
});
