import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureImages } from '../../adapters/engine/image-build';
import { hub } from '../../scripts/src/lab/host';
import { menuPrograms } from '../../scripts/src/tools';
import { branch } from '../support/boot-menus';
import { certificate, saved } from '../support/certificates';
import { LabCobbler } from '../support/cobbler';
import { describeWithLab, eventually } from '../support/conditions';
import { Lab, n1, n2, n3, paste, sh } from '../support/lab';
import { digest, StandInParent } from '../support/parent';
import { scratch, succeeded } from '../support/shell';
import { plant } from '../support/trees';
import { daemonOn, socketOn } from '../support/wires';

const [BRANCH, UNMANAGED] = ['proxy.n1.lab.test', 'proxy.n2.lab.test'];
const MACS = { known: '52:54:00:12:34:56', new: '52:54:00:65:43:21' };
const SECOND_ADDRESS = '10.77.0.240';

// The stand-in for Uyuni serves a real Cobbler's tree on n3. A node runs a branch's proxy on n1's network. The other
// proxy runs on n2 from Uyuni's tarball, behind a published port.
describeWithLab('boot files on demand', () => {
  const lab = Lab.with(3);
  const uyuni = new StandInParent(`cobbler.${n3.fqdn}`);
  const cobbler = new LabCobbler(n3);
  let unmanaged: string;

  async function change(script: string) {
    const copy = join(scratch(), 'tree');
    await cobbler.run(`${script}\ncp -rL /srv/tftpboot ${copy}`);
    uyuni.putFolder('/tftp', copy);
  }

  /** Gives the kernel's command line. */
  async function boot(firmware: 'uefi' | 'bios', mac: string, proxy: string) {
    const loader = firmware === 'uefi' ? 'grub/grubx64.efi' : 'pxelinux.0';
    const serial = join(scratch(), 'serial');
    const dhcp = daemonOn(hub, [
      ...'dnsmasq --no-daemon --conf-file=/dev/null --port=0 --leasefile-ro --no-ping'.split(' '),
      '--dhcp-range=10.77.0.250,10.77.0.253',
      `--dhcp-boot=${loader},,${proxy}`,
    ]);
    // Without the card's ROM, the firmware's own PXE client runs, and not iPXE.
    const card = `virtio-net-pci,netdev=lan,bootindex=1,mac=${mac}${firmware === 'uefi' ? ',romfile=' : ''}`;
    const machine = daemonOn(hub, [
      ...`qemu-system-x86_64 -m 512 -nographic -monitor none -serial file:${serial}`.split(' '),
      ...`-netdev tap,id=lan,ifname=till,script=no,downscript=no -device ${card} -device virtio-rng-pci`.split(
        ' ',
      ),
      ...(firmware === 'uefi' ? ['-bios', join(await menuPrograms(), 'OVMF.fd')] : []),
    ]);
    try {
      return await eventually(() => {
        expect(readFileSync(serial, 'latin1')).toMatch(/Command line: .*\r?\n/);
        return /Command line: .*/.exec(readFileSync(serial, 'latin1'))[0];
      });
    } finally {
      await Promise.all([machine, dhcp].map((each) => each.kill() && once(each, 'exit')));
    }
  }

  beforeAll(async () => {
    const root = certificate('/CN=Uyuni CA', { kind: 'rsa' });
    await uyuni.listen(
      await socketOn(n3, 443),
      certificate('/CN=uyuni', { issuer: root, names: [uyuni.hostname] }),
    );
    const profiles = [branch('7', `${BRANCH}.au`), branch('0042', BRANCH)].map(
      ([id, options]) =>
        `cobbler profile add --name ${id} --distro Debian:1:Org --kernel-options '${options}'`,
    );
    await cobbler.start('');
    // The menus wait a second, and not 20 or 80, for somebody to choose.
    await change(`cd /srv/cobbler
      rm triggers/sync/post/beachhead
      install -D ${await menuPrograms()}/grubnetx64.efi loaders/grub/grubx64.efi
      cp ${await menuPrograms()}/*.c32 loaders
      sed -i 's/^set timeout=80/set timeout=1/' grub_config/grub/grub.cfg
      sed -i 's/^TIMEOUT 200/TIMEOUT 10/' /etc/cobbler/boot_loader_conf/pxe_menu.template
      cobbler distro add --name Debian:1:Org --kernel $PWD/vmlinuz --initrd $PWD/initrd.img --breed redhat \
        --kernel-options 'console=ttyS0 earlyprintk=serial'
      cobbler profile add --name tills --distro Debian:1:Org --autoinstall default.ks
      ${profiles.join('\n')}
      cobbler system add --name till1 --profile tills --interface eth0 --mac ${MACS.known} --netboot-enabled true
      cobbler sync`);

    succeeded(await lab.cli(['secret', 'set', 'uyuni'], uyuni.api.login.password));
    const login = ['--user', 'admin', '--password-secret', 'uyuni', '--ca', root.crt];
    await lab.json('uyuni', 'connect', uyuni.hostname, ...login);
    await lab.join(n1);
    await lab.json('proxy', 'add', BRANCH, '--node', 'n1', '--our-ca');

    const own = certificate('/CN=proxy', { issuer: root, names: [UNMANAGED] });
    const tarball = await uyuni.api.containerConfig(
      UNMANAGED,
      uyuni.hostname,
      200,
      '',
      root.certificate,
      [],
      own.certificate,
      own.key,
    );
    const { tag, archive } = (await ensureImages()).proxy;
    unmanaged = `--tmpfs /run -v /etc/proxy:/etc/uyuni:ro ${tag}`;
    await sh(
      n2,
      `mkdir /etc/proxy && tar -xzf ${saved(tarball)} -C /etc/proxy && docker load -i ${archive}
      docker run -d --name proxy -p 69:69/udp ${unmanaged}`,
    );
    await sh(hub, 'ip tuntap add till mode tap && ip link set till master lab0 up');
  });
  afterEach(() => (uyuni.outage = undefined));
  afterAll(() => uyuni.close());

  test("UEFI and GRUB boot a known machine through an unmanaged proxy, with the proxy's name", async () => {
    await eventually(() => sh(n3, `curl -sS -m 2 tftp://${UNMANAGED}/grub/grub.cfg`));
    expect(uyuni.asked('/tftp/images/')).toEqual([]);
    const line = await boot('uefi', MACS.known, n2.address);
    expect(line).toContain(`=http://${UNMANAGED}/cblr/svc/op/autoinstall/system/till1`);
    expect(line).not.toContain(uyuni.hostname);
    expect(uyuni.asked('/vmlinuz', 'GET')).toHaveLength(1);
  });

  test("the machine's next boot has what was changed meanwhile", async () => {
    await change('cobbler system edit --name till1 --netboot-enabled false');
    expect(await sh(n3, `curl -sS tftp://${UNMANAGED}/grub/system/${MACS.known}`)).toContain(
      "default='local'",
    );
  });

  test.each(['uefi', 'bios'] as const)(
    'by %s, a new terminal boots its own branch, also while Uyuni is down',
    async (firmware) => {
      for (const outage of [undefined, 'reset'] as const) {
        uyuni.outage = outage;
        expect((await boot(firmware, MACS.new, n1.address)).split(/\s/)).toEqual(
          expect.arrayContaining(['MINION_ID_PREFIX=0042', `MASTER=${BRANCH}`]),
        );
      }
    },
  );

  test('the proxy answers by IPv6, and from an address that its host has only just got', async () => {
    await sh(n1, `ip address add ${SECOND_ADDRESS}/24 dev eth0`);
    // The client's firewall lets in only what comes from the address and port that it asked.
    await sh(n3, 'iptables -A INPUT -p udp -m conntrack --ctstate NEW -j DROP');
    for (const host of ['proxy.n1.lab6.test', SECOND_ADDRESS])
      expect(await sh(n3, `curl -sS -m 60 tftp://${host}/pxelinux.0 | sha256sum`)).toContain(
        digest(uyuni.files.get('/tftp/pxelinux.0').content),
      );
  });

  test("a warmed image is downloaded by Saltboot's address while Uyuni is down", async () => {
    const link = '/saltboot/image/POS-7.0.0/POS.x86_64?orgid=1';
    uyuni.images.set(link, '/os-images/1/POS-7.0.0/POS.x86_64');
    const image = uyuni.put(uyuni.images.get(link), 50_000_000);
    expect(
      await lab.json('proxy', 'warm', BRANCH, '--file', `https://${uyuni.hostname}${link}`),
    ).toMatchObject({
      proxies: [{ state: 'ready', files: 1, fetchedBytes: image.length }],
    });
    uyuni.outage = 'reset';
    expect(await sh(n3, `curl -fsSL 'http://${BRANCH}${link}' | sha256sum`)).toContain(digest(image));
  });

  test('a sync leaves the proxy alone until it is switched to synced files, and it can be switched back', async () => {
    const tree = plant({ 'pxelinux.cfg/default': 'synced' });
    const menu = () => sh(n3, `curl -sS -m 5 tftp://${BRANCH}/pxelinux.cfg/default`);
    expect((await lab.json('cobbler', 'sync', '--trigger', '--tree', tree)).proxies).toEqual([]);
    const { problems, tftpFrom } = await lab.json('proxy', 'show', BRANCH);
    expect([tftpFrom, problems.filter(({ code }) => code.startsWith('boot'))]).toEqual(['parent', []]);

    await lab.json('proxy', 'set', BRANCH, '--tftp-from', 'sync');
    await eventually(async () => expect(await menu()).toBe('synced'));
    await lab.json('proxy', 'set', BRANCH, '--tftp-from', 'parent');
    expect(await menu()).toContain('ONTIMEOUT 0042');
  });

  test('an unmanaged proxy still starts on a host that has a TFTP server of its own', async () => {
    await sh(n2, `docker run -d --name second --network host ${unmanaged}`);
    await eventually(async () =>
      expect(await sh(n3, `curl -sS http://${UNMANAGED}/.beachhead/health`)).toBe('ok'),
    );
    expect((await paste(n2, 'docker logs second')).stdout).toContain('TFTP is off. Port 69 is in use.');
  });
});
