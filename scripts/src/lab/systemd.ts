/** Lab hosts that run a Debian 13 of their own, with systemd and that release's Podman or Docker. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../../adapters/pki/digest';
import { runProgram } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import { ensurePrograms, prepared } from '../tools';

export const KINDS = ['podman', 'docker'] as const;
export type Kind = (typeof KINDS)[number];

const COMMON_PACKAGES =
  'systemd,systemd-sysv,dbus,curl,ca-certificates,iproute2,procps,libstdc++6,libatomic1';

/** These would reach the machine's kernel, clock or terminals. */
const MASKED = [
  ...['systemd-sysctl', 'systemd-binfmt', 'systemd-modules-load', 'systemd-udevd', 'systemd-timesyncd'],
  ...['getty@', 'console-getty', 'proc-sys-fs-binfmt_misc.automount', 'proc-sys-fs-binfmt_misc.mount'],
];

const RECIPES: Record<Kind, { packages: string; setUp: string }> = {
  podman: {
    packages: 'podman,crun,netavark,nftables,firewalld',
    // Debian turns Podman's units on, and SUSE and Red Hat do not. The lab's cgroups have no controllers, and its
    // processes cannot raise their limits.
    setUp: `systemctl disable podman.socket podman.service podman-restart.service podman-auto-update.timer
      printf '[containers]\\npids_limit=0\\ndefault_ulimits=["nofile=16384:16384","nproc=4096:4096"]\\n' \\
        >/etc/containers/containers.conf`,
  },
  docker: {
    // The Podman host has no xz, so a join is tested both ways.
    packages: 'docker.io,docker-cli,iptables,ufw,xz-utils',
    setUp: `mkdir -p /etc/docker
      echo '{ "features": { "containerd-snapshotter": true } }' >/etc/docker/daemon.json`,
  },
};

/** Returns the folder with a kind's files, which are made once. */
export async function prepareSystem(kind: Kind): Promise<string> {
  const { packages, setUp } = RECIPES[kind];
  const script = `systemctl mask ${MASKED.join(' ')}\n${setUp}\nrm -f /etc/apt/sources.list`;
  const options = ['--variant=apt', '--dpkgopt=force-unsafe-io', `--include=${COMMON_PACKAGES},${packages}`];
  const folder = await prepared(
    `debian-${kind}-${sha256(script + options.join()).slice(0, 8)}`,
    async (empty) => {
      await ensurePrograms(['mmdebstrap']);
      say(`Installing Debian 13 with ${kind} into ${empty}, which takes a minute or two`);
      const hook = '--customize-hook=chroot "$1" sh -ec "$SCRIPT"';
      await runProgram([
        ...['unshare', '--mount', 'env', `SCRIPT=${script}`],
        ...['mmdebstrap', ...options, hook, 'trixie', join(empty, 'root')],
      ]);
    },
  );
  return join(folder, 'root');
}

/** The start of a command that runs the rest in a cgroup of the machine's version 2 tree, which systemd needs. */
export function inCgroup(cgroup: string): string[] {
  const tree = /^\S+ (\S+) cgroup2 /m.exec(readFileSync('/proc/mounts', 'utf8'))?.[1];
  if (tree === undefined)
    throw new Error('A host with systemd needs cgroups of version 2, and none are mounted.');
  return ['sh', '-ec', 'mkdir -p "$0"; echo $$ >"$0/cgroup.procs"; exec "$@"', join(tree, cgroup)];
}
