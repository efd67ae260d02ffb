/** Installs the outside programs that the lab, the demo and the tests use, saying so first. */
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { condaPackage } from '../../adapters/system/conda';
import { installMissing, obstacleToInstalling, type Packages } from '../../adapters/system/debian-packages';
import { cacheDirectory } from '../../adapters/system/files';
import { findOnPath, runProgram } from '../../adapters/system/programs';
import { say } from '../../adapters/system/progress';
import { findTemporal } from '../../adapters/temporal/program';

const DEBIAN_PACKAGE_OF = {
  '/usr/lib/cni/bridge': 'containernetworking-plugins',
  age: 'age',
  'apt-ftparchive': 'apt-utils',
  atftp: 'atftp',
  chromium: 'chromium',
  createrepo_c: 'createrepo-c',
  dnf: 'dnf',
  dnsmasq: 'dnsmasq-base',
  docker: 'docker.io',
  'docker-registry': 'docker-registry',
  dockerd: 'docker.io',
  curl: 'curl',
  faketime: 'faketime',
  haproxy: 'haproxy',
  ip: 'iproute2',
  iptables: 'iptables',
  mmdebstrap: 'mmdebstrap',
  nsenter: 'util-linux',
  openssl: 'openssl',
  podman: 'podman',
  python3: 'python3',
  'qemu-system-x86_64': 'qemu-system-x86',
  rpmbuild: 'rpm',
  rsync: 'rsync',
  socat: 'socat',
  squid: 'squid',
  ssh: 'openssh-client',
  sshd: 'openssh-server',
  'systemd-analyze': 'systemd',
  tftp: 'tftp-hpa',
  tinyproxy: 'tinyproxy-bin',
  virtualenv: 'virtualenv',
  wrk: 'wrk',
  xz: 'xz-utils',
  zsh: 'zsh',
  zypper: 'zypper',
};

const SALT = 'salt==3008.4';
const COBBLER = 'cobbler==3.3.10';

/**
 * Cobbler's dependencies, less a web server module, LDAP and MongoDB. Those need a compiler, and cobblerd runs without.
 */
const COBBLER_NEEDS = ['CT3', 'distro', 'dnspython', 'file-magic', 'netaddr', 'pyyaml', 'requests', 'schema'];

export type Program = keyof typeof DEBIAN_PACKAGE_OF;

function packagesOf(programs: Program[]): Packages {
  return Object.fromEntries(programs.map((program) => [program, DEBIAN_PACKAGE_OF[program]]));
}

/** Why `ensurePrograms` would fail, if it would. */
export function obstacleTo(programs: Program[]): string | undefined {
  return obstacleToInstalling(packagesOf(programs));
}

export function ensurePrograms(programs: Program[]): Promise<void> {
  return installMissing(packagesOf(programs));
}

export function temporalProgram(): Promise<string> {
  return findTemporal(undefined, say);
}

export async function garageProgram(): Promise<string> {
  return findOnPath('garage') ?? join(await condaPackage('garage=2.2', say), 'bin', 'garage');
}

export async function minioPrograms(): Promise<{ minio: string; mc: string }> {
  return {
    minio: join(await condaPackage('minio-server=2025.01', say), 'bin', 'minio'),
    mc: join(await condaPackage('minio-client=2025.08', say), 'bin', 'mc'),
  };
}

export async function helmProgram(): Promise<string> {
  return findOnPath('helm') ?? join(await condaPackage('kubernetes-helm=4.2', say), 'bin', 'helm');
}

export function promtoolProgram(): Promise<string> {
  return unpackedProgram('usr/bin/promtool', ['promtool', 'prometheus']);
}

export function prometheusProgram(): Promise<string> {
  return unpackedProgram('usr/bin/prometheus', ['prometheus']);
}

/** cloud-init is only unpacked. Installed, it would set this machine up anew at its next boot. */
export async function cloudInitCommand(): Promise<string[]> {
  const folder = await prepared('cloud-init', async (folder) => {
    say(`Unpacking Debian's cloud-init into ${folder}`);
    const script = `apt-get -q update
      apt-get -qy -o DPkg::Lock::Timeout=300 install --no-install-recommends $(apt-cache depends cloud-init | sed -n 's/.*Depends: python3-/python3-/p')
      apt-get -q download cloud-init
      dpkg-deb -x ./*.deb root
      rm ./*.deb`;
    await runProgram(['env', '--chdir', folder, 'DEBIAN_FRONTEND=noninteractive', 'sh', '-ec', script]);
  });
  return [
    'env',
    `PYTHONPATH=${folder}/root/usr/lib/python3/dist-packages`,
    `${folder}/root/usr/bin/cloud-init`,
  ];
}

export function nginxProgram(): Promise<string> {
  return unpackedProgram('usr/sbin/nginx', ['nginx']);
}

/** Takes one program from the first of these Debian packages that exists. Installing it would start a server. */
async function unpackedProgram(path: string, packages: string[]): Promise<string> {
  const name = basename(path);
  const unpack = async (folder: string): Promise<void> => {
    say(`Unpacking Debian's ${name} into ${folder}`);
    const script = `apt-get -q update
      ${packages.map((each) => `apt-get -q download ${each}`).join(' || ')}
      dpkg-deb -x ./*.deb root
      mv root/${path} .
      rm -r root *.deb`;
    await runProgram(['env', '--chdir', folder, 'sh', '-ec', script]);
  };
  return findOnPath(name) ?? join(await prepared(name, unpack), name);
}

export async function composeProgram(): Promise<string> {
  return join(await condaPackage('docker-compose=5', say), 'bin', 'docker-compose');
}

/** Returns the folder of Salt's programs. Debian has neither Salt nor Cobbler, so they come from PyPI. */
export async function saltPrograms(): Promise<string> {
  return join(await fromPyPI(SALT, [[SALT]]), 'bin');
}

export function cobblerEnvironment(): Promise<string> {
  return fromPyPI(COBBLER, [COBBLER_NEEDS, ['--no-deps', COBBLER]]);
}

/** Returns a folder with Debian's kernel and pxelinux. They are only unpacked, so the machine's own boot is untouched. */
export function bootPrograms(): Promise<string> {
  return prepared('boot-programs', async (folder) => {
    await ensurePrograms(['qemu-system-x86_64']);
    say(`Unpacking Debian's kernel and pxelinux into ${folder}`);
    const script = `apt-get -q update
      kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')
      apt-get -q download $kernel pxelinux syslinux-common
      for package in *.deb; do dpkg-deb -x "$package" root; done
      mv root/boot/vmlinuz-* vmlinuz
      mv root/usr/lib/PXELINUX/pxelinux.0 root/usr/lib/syslinux/modules/bios/ldlinux.c32 .
      rm -r root *.deb`;
    await runProgram(['env', '--chdir', folder, 'sh', '-ec', script]);
  });
}

/** Returns a folder with UEFI firmware for QEMU, Debian's GRUB for the network, and pxelinux's menu. */
export function menuPrograms(): Promise<string> {
  return prepared('menu-programs', async (folder) => {
    say(`Unpacking Debian's OVMF, GRUB and pxelinux's menu into ${folder}`);
    // Debian 13 has the ready-made images in a package of their own.
    const script = `apt-get -q update
      apt-get -q download ovmf syslinux-common
      apt-get -q download grub-efi-amd64-unsigned || apt-get -q download grub-efi-amd64-bin
      for package in *.deb; do dpkg-deb -x "$package" root; done
      cp -L root/usr/share/ovmf/OVMF.fd root/usr/lib/grub/x86_64-efi/monolithic/grubnetx64.efi .
      for module in menu libutil; do mv root/usr/lib/syslinux/modules/bios/$module.c32 .; done
      rm -r root *.deb`;
    await runProgram(['env', '--chdir', folder, 'sh', '-ec', script]);
  });
}

function fromPyPI(name: string, installs: string[][]): Promise<string> {
  return prepared(name.replace('==', '-'), async (folder) => {
    await ensurePrograms(['virtualenv']);
    say(`Installing ${name} from PyPI into ${folder}`);
    await runProgram(['virtualenv', folder]);
    for (const words of installs)
      await runProgram([join(folder, 'bin', 'pip'), 'install', '--quiet', ...words]);
  });
}

/** Fills a folder of the cache once. One that was left half full starts again. */
export async function prepared(name: string, fill: (folder: string) => Promise<void>): Promise<string> {
  const folder = join(cacheDirectory(), 'tools', name);
  const finished = join(folder, '.installed');
  if (existsSync(finished)) return folder;
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  await fill(folder);
  await writeFile(finished, '');
  return folder;
}
