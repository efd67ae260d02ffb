/** Installs the outside programs that the lab, the demo and the tests use, saying so first. */
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CONDA_CLIENTS, condaPackage } from '../../adapters/conda';
import { cacheDirectory } from '../../adapters/files';
import { findOnPath, runProgram } from '../../adapters/programs';
import { findTemporal } from '../../adapters/temporal/program';
import { say } from './checkout';

const DEBIAN_PACKAGE_OF = {
  'apt-ftparchive': 'apt-utils',
  chromium: 'chromium',
  createrepo_c: 'createrepo-c',
  dnf: 'dnf',
  dnsmasq: 'dnsmasq-base',
  docker: 'docker.io',
  'docker-registry': 'docker-registry',
  dockerd: 'docker.io',
  curl: 'curl',
  faketime: 'faketime',
  ip: 'iproute2',
  iptables: 'iptables',
  mmdebstrap: 'mmdebstrap',
  nsenter: 'util-linux',
  openssl: 'openssl',
  podman: 'podman',
  rpmbuild: 'rpm',
  socat: 'socat',
  ssh: 'openssh-client',
  sshd: 'openssh-server',
  'systemd-analyze': 'systemd',
  tinyproxy: 'tinyproxy-bin',
  virtualenv: 'virtualenv',
  wrk: 'wrk',
  xz: 'xz-utils',
  zypper: 'zypper',
};

const SALT = 'salt==3008.4';

export type Program = keyof typeof DEBIAN_PACKAGE_OF;

export const isRoot = process.getuid?.() === 0;

/** Why `ensurePrograms` would fail, if it would. */
export function obstacleTo(programs: Program[]): string | undefined {
  const missing = programs.filter((program) => !findOnPath(program));
  if (missing.length === 0 || (isRoot && findOnPath('apt-get'))) return undefined;
  return `it needs ${missing.join(', ')}, which only root on Debian or Ubuntu can install by itself`;
}

export async function ensurePrograms(programs: Program[]): Promise<void> {
  const obstacle = obstacleTo(programs);
  if (obstacle !== undefined) throw new Error(`Cannot go on: ${obstacle}.`);
  const packages = [
    ...new Set(programs.filter((each) => !findOnPath(each)).map((each) => DEBIAN_PACKAGE_OF[each])),
  ];
  if (packages.length === 0) return;
  say(`Installing with apt-get: ${packages.join(', ')}`);
  const apt = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qy'];
  await runProgram([...apt, 'update']);
  await runProgram([...apt, 'install', '--no-install-recommends', ...packages]);
  // Debian 13 has the docker command in a package of its own.
  if (programs.includes('docker') && !findOnPath('docker'))
    await runProgram([...apt, 'install', 'docker-cli']);
}

export function hasCondaClient(): boolean {
  return CONDA_CLIENTS.some((client) => findOnPath(client));
}

export function temporalProgram(): Promise<string> {
  return findTemporal(undefined, say);
}

export async function garageProgram(): Promise<string> {
  return findOnPath('garage') ?? join(await condaPackage('garage=2.2', say), 'bin', 'garage');
}

export async function helmProgram(): Promise<string> {
  return findOnPath('helm') ?? join(await condaPackage('kubernetes-helm=4.2', say), 'bin', 'helm');
}

/** Returns the folder of Salt's programs. Debian does not have Salt, so it comes from PyPI. */
export async function saltPrograms(): Promise<string> {
  const folder = join(cacheDirectory(), 'tools', SALT.replace('==', '-'));
  const [bin, finished] = [join(folder, 'bin'), join(folder, '.installed')];
  if (existsSync(finished)) return bin;
  await ensurePrograms(['virtualenv']);
  say(`Installing ${SALT} from PyPI into ${folder}`);
  await runProgram(['virtualenv', '--clear', folder]);
  await runProgram([join(bin, 'pip'), 'install', '--quiet', SALT]);
  await writeFile(finished, '');
  return bin;
}
