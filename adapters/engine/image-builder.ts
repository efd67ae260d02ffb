/** The engine that builds images: the machine's Docker or Podman, or a private Docker that needs no registry. */
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BeachheadError } from '../../model/errors';
import type { Architecture } from '../../model/fleet/images';
import { MINUTE } from '../../model/values/quantities';
import { sha256 } from '../pki/digest';
import { removeCgroup } from '../system/cgroups';
import { condaPackage, hasCondaClient } from '../system/conda';
import { installMissing, isRoot, obstacleToInstalling } from '../system/debian-packages';
import { cacheDirectory } from '../system/files';
import { createLog } from '../system/log';
import { findOnPath, runProgram } from '../system/programs';
import { say } from '../system/progress';
import { SupervisedChild } from '../system/supervised-child';
import { pollFor } from '../system/waiting';

export interface Builder {
  /** The command that reaches the engine. */
  docker: string[];
  options: string[];
}

const PROGRAMS = { dockerd: 'docker.io', docker: 'docker.io', mmdebstrap: 'mmdebstrap', strip: 'binutils' };
const CGROUP = 'beachhead-builder';
export const NODE_PACKAGE = 'nodejs=24';
/** conda's Node looks for openssl.cnf under the home of the user who built the image, and exits if access is denied. */
const BASE_SETTING = 'ENV OPENSSL_CONF=/dev/null';

const ADD_NODE = [
  'mkdir -p "$1/opt/node/bin" "$1/opt/node/lib"',
  'cp "$NODE/bin/node" "$1/opt/node/bin"',
  'cp $(ldd "$NODE/bin/node" | grep -o "$NODE/[^ ]*") "$1/opt/node/lib"',
  // conda's libraries come with 40 MB of symbols.
  'strip "$1"/opt/node/lib/*',
  'ln -s /opt/node/bin/node "$1/usr/local/bin/node"',
];

const DEBOOTSTRAP = [
  '--variant=apt',
  ...['doc', 'man', 'info', 'locale'].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
  '--dpkgopt=path-include=/usr/share/doc/*/copyright',
  // Nothing here converts between character sets with the C library.
  '--dpkgopt=path-exclude=/usr/lib/*/gconv/*',
  `--customize-hook=${ADD_NODE.join(' && ')}`,
];

export const NATIVE: Architecture = process.arch === 'arm64' ? 'arm64' : 'amd64';

/** `pull` asks for the newest base image. The private engine makes its own base, for this machine's platform only. */
export async function withBuilder(
  use: (builder: Builder) => Promise<void>,
  { architecture, pull }: { architecture: Architecture; pull: boolean } = {
    architecture: NATIVE,
    pull: false,
  },
): Promise<void> {
  const options = ['--platform', `linux/${architecture}`, ...(pull ? ['--pull'] : [])];
  // Podman's own format has no place for a health check.
  if (await hasPodmanAlone()) return use({ docker: ['podman'], options: [...options, '--format', 'docker'] });
  if (architecture === NATIVE && canBuildPrivately()) return withPrivateBuilder(use);
  if (findOnPath('docker')) return use({ docker: ['docker'], options });
  throw new BeachheadError(
    'Misconfigured',
    'Building images needs Docker or Podman, and this machine has neither. Install one, or give archives that were built elsewhere.',
  );
}

/** A "docker" command may be Podman's script of that name. */
async function hasPodmanAlone(): Promise<boolean> {
  if (!findOnPath('podman')) return false;
  return !findOnPath('docker') || (await runProgram(['docker', '--version'])).startsWith('podman');
}

/**
 * The private engine runs with no bridge, and would delete docker0 as it starts. So a machine that has docker0 builds
 * with its own engine.
 */
function canBuildPrivately(): boolean {
  return (
    isRoot &&
    process.platform === 'linux' &&
    !existsSync('/sys/class/net/docker0') &&
    hasCondaClient() &&
    !obstacleToInstalling(PROGRAMS)
  );
}

/** The engine shares the machine's network, so that a build can install packages, and changes nothing in it. */
async function withPrivateBuilder(use: (builder: Builder) => Promise<void>): Promise<void> {
  await installMissing(PROGRAMS);
  const scratch = await mkdtemp(join(tmpdir(), 'beachhead-builder-'));
  const root = join(cacheDirectory(), 'builder');
  await mkdir(root, { recursive: true });
  await writeFile(join(scratch, 'daemon.json'), '{}');
  const socket = `unix://${scratch}/docker.sock`;
  const daemon = new SupervisedChild(
    [
      ...[
        'unshare',
        '--mount',
        'dockerd',
        '--config-file',
        `${scratch}/daemon.json`,
        '--data-root',
        root,
        '--host',
        socket,
      ],
      ...['--exec-root', `${scratch}/exec`, '--pidfile', `${scratch}/pid`, '--cgroup-parent', `/${CGROUP}`],
      ...['--bridge=none', '--iptables=false', '--ip6tables=false', '--ip-forward=false', '--ip-masq=false'],
      ...['--exec-opt', 'native.cgroupdriver=cgroupfs'],
    ],
    createLog('error'),
  );
  const docker = ['env', 'DOCKER_BUILDKIT=0', 'docker', '--host', socket];
  try {
    await pollFor(
      () => runProgram([...docker, 'version']).catch(() => undefined),
      200,
      AbortSignal.timeout(MINUTE),
    ).catch(() => {
      throw new Error(`The engine for building did not start: ${daemon.lastErrorLine}`);
    });
    await use({
      docker,
      options: ['--network', 'host', '--build-arg', `BASE=${await ensureBase(docker, scratch)}`],
    });
  } finally {
    await daemon.stop('SIGTERM', MINUTE);
    await removeCgroup(CGROUP);
    await rm(scratch, { recursive: true, force: true });
  }
}

/** Debian 13 with Node, as the Dockerfile's default base has, made from packages alone. */
async function ensureBase(docker: string[], scratch: string): Promise<string> {
  const tag = `localhost/beachhead-base:${sha256([NODE_PACKAGE, BASE_SETTING, ...DEBOOTSTRAP].join()).slice(0, 12)}`;
  if ((await runProgram([...docker, 'images', '--quiet', tag])) !== '') return tag;

  const node = await condaPackage(NODE_PACKAGE, say);
  say('Building a Debian 13 base image, which takes a minute or two');
  const tar = join(scratch, 'base.tar');
  await runProgram(['env', `NODE=${node}`, 'mmdebstrap', ...DEBOOTSTRAP, 'trixie', tar]);
  await runProgram([...docker, 'import', '--change', BASE_SETTING, tar, tag]);
  return tag;
}
