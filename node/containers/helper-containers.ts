import type Docker from 'dockerode';
import { randomBytes } from 'node:crypto';
import { BOUNDED_LOG, type Engine } from '../../adapters/engine/engine';
import { imageOfWorker } from '../../adapters/engine/worker-container';
import { BeachheadError } from '../../model/errors';
import { CERTIFICATES_DIRECTORY, CERTIFICATES_VOLUME, HELPER_ROLE, LABEL } from '../../model/sites/engine';

/**
 * Defines `host`, which runs one of the host's programs by chroot. Entering the namespaces of process 1 instead would
 * need the host's PID namespace, and under a nested engine would reach the wrong machine. From a chroot, systemctl
 * works only over D-Bus.
 */
const HOST_PRELUDE = `host() {
  chroot /host env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/snap/bin \\
    SYSTEMD_IGNORE_CHROOT=1 SYSTEMCTL_FORCE_BUS=1 "$@"
}
`;

/**
 * The access that kubeadm and firewalls need. Not `Privileged`: that asks for every capability, and fails on a host that lacks one.
 */
const HOST_ACCESS: Docker.HostConfig = {
  // Docker makes this mount a slave where it can. Asking for that would fail on a host whose root is not shared.
  Binds: ['/:/host'],
  UTSMode: 'host',
  CapAdd: ['SYS_ADMIN', 'SYS_CHROOT', 'SYS_PTRACE', 'NET_ADMIN', 'NET_RAW'],
  SecurityOpt: ['seccomp=unconfined', 'apparmor=unconfined'],
};

/** Short-lived containers, through which a worker reaches those of its host's files that it has not mounted. */
export class HelperContainers {
  constructor(private readonly engine: Engine) {}

  /** Runs a program with the worker's volume and `binds` mounted, and gives what it wrote. */
  run(action: string, command: string[], binds: string[] = []): Promise<string> {
    return this.finish(action, command, { Binds: binds });
  }

  /** Runs a script with the host's files under /host, and `host PROGRAM` to run one of its programs. */
  runOnHost(action: string, script: string, ...words: string[]): Promise<string> {
    return this.finish(action, ['sh', '-ec', HOST_PRELUDE + script, 'sh', ...words], HOST_ACCESS);
  }

  private finish(action: string, command: string[], access: Docker.HostConfig): Promise<string> {
    return this.withContainer(command, access, async (name) => {
      await this.engine.start(name);
      const status = await this.engine.awaitExit(name);
      const output = await this.engine.logs(name, 200);
      if (status === 0) return output;
      throw new BeachheadError(
        'EngineRefused',
        `Could not ${action}: ${output.trim().slice(-1000) || `exit status ${status}`}`,
      );
    });
  }

  /** Reads files from a host folder. The container is never started, so this works on a host that cannot run any. */
  read(folder: string, paths: string[]): Promise<(Buffer | undefined)[]> {
    return this.withContainer(['true'], { Binds: [`${folder}:/folder:ro`] }, (name) =>
      Promise.all(paths.map((path) => this.engine.readSmallFile(name, `/folder/${path}`))),
    );
  }

  /** Removes the helper containers that a killed worker left behind. */
  async clear(): Promise<void> {
    for (const { name, labels } of await this.engine.ourContainers())
      if (labels[LABEL.role] === HELPER_ROLE) await this.engine.removeContainer(name);
  }

  private async withContainer<Value>(
    command: string[],
    { Binds = [], SecurityOpt = [], ...access }: Docker.HostConfig,
    use: (name: string) => Promise<Value>,
  ): Promise<Value> {
    const name = `beachhead-${HELPER_ROLE}-${randomBytes(4).toString('hex')}`;
    await this.engine.create({
      name,
      Image: await imageOfWorker(this.engine),
      Entrypoint: command,
      Cmd: [],
      Labels: { [LABEL.role]: HELPER_ROLE },
      HostConfig: {
        NetworkMode: 'host',
        Binds: [`${CERTIFICATES_VOLUME}:${CERTIFICATES_DIRECTORY}`, ...Binds],
        ...access,
        SecurityOpt: ['label=disable', ...(SecurityOpt as string[])],
        LogConfig: BOUNDED_LOG,
      },
    });
    return use(name).finally(() => this.engine.removeContainer(name));
  }
}
