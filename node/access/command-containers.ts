/** Each command has a container of its own, so it goes on while the worker is restarted or replaced. */
import type Docker from 'dockerode';
import { BOUNDED_LOG, type Engine } from '../../adapters/engine/engine';
import { imageOfWorker } from '../../adapters/engine/worker-container';
import { BeachheadError, hasCode } from '../../model/errors';
import { CERTIFICATES_DIRECTORY, CERTIFICATES_VOLUME, LABEL } from '../../model/sites/engine';

const ROLE = 'command';

const ON_THE_HOST = {
  NetworkMode: 'host',
  PidMode: 'host',
  IpcMode: 'host',
  UTSMode: 'host',
  CgroupnsMode: 'host',
  // The runner finds the host's mounts by its parent process, which must be the engine's.
  Init: false,
  Binds: [`${CERTIFICATES_VOLUME}:${CERTIFICATES_DIRECTORY}:ro`],
  SecurityOpt: ['label=disable', 'seccomp=unconfined', 'apparmor=unconfined'],
  LogConfig: BOUNDED_LOG,
};

/** For an engine that lacks a capability itself, as one inside a container may, and so cannot give them all. */
const FEWER_RIGHTS: Docker.HostConfig = {
  CapAdd: ['SYS_ADMIN', 'SYS_CHROOT', 'SYS_PTRACE', 'NET_ADMIN', 'NET_RAW'],
};

export class CommandContainers {
  private readonly running = new Map<string, Promise<void>>();

  constructor(private readonly engine: Engine) {}

  /** Resolves when a runner has ended by itself. Starting another is harmless: the server refuses it the command. */
  run(command: string): Promise<void> {
    const name = `beachhead-${command}`;
    const ended =
      this.running.get(name) ?? this.runToEnd(name, command).finally(() => this.running.delete(name));
    this.running.set(name, ended);
    return ended;
  }

  private async runToEnd(name: string, command: string): Promise<void> {
    const { engine } = this;
    if ((await engine.container(name))?.state !== 'running')
      await this.start(name, command, { Privileged: true }).catch((error: unknown) => {
        if (!hasCode(error, 'EngineRefused')) throw error;
        return this.start(name, command, FEWER_RIGHTS);
      });
    const status = await engine.awaitExit(name);
    const log = (await engine.logs(name, 5)).trim().slice(-500);
    await engine.removeContainer(name);
    await this.removeLeftovers();
    if (status === 1) throw new BeachheadError('EngineRefused', `The command's container failed: ${log}`);
    // It was killed, perhaps before it had taken the command.
    if (status !== 0)
      throw new BeachheadError('Unavailable', `The command's container ended with ${status}.`);
  }

  private async start(name: string, command: string, rights: Docker.HostConfig): Promise<void> {
    const { engine } = this;
    await engine.removeContainer(name);
    await engine.create({
      name,
      Image: await imageOfWorker(engine),
      Entrypoint: ['node', '/opt/beachhead/node-command.js', command],
      Cmd: [],
      Labels: { [LABEL.role]: ROLE },
      HostConfig: { ...ON_THE_HOST, ...rights },
    });
    await engine.start(name);
  }

  /** Those of commands that ended while no worker was watching. They hold neither a command line nor output. */
  private async removeLeftovers(): Promise<void> {
    for (const { name, labels, state } of await this.engine.ourContainers())
      if (labels[LABEL.role] === ROLE && state !== 'running' && !this.running.has(name))
        await this.engine.removeContainer(name).catch(() => undefined);
  }
}
