import type Docker from 'dockerode';
import { rm } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { BOUNDED_LOG, type Engine } from '../../adapters/engine/engine';
import { imageOfWorker, socketOf } from '../../adapters/engine/worker-container';
import { sha256 } from '../../adapters/pki/digest';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import type { DeclaredContainer } from '../../model/clusters/configuration';
import type { ControllerSettings, RoleConfiguration } from '../../model/clusters/reports';
import { BeachheadError } from '../../model/errors';
import {
  CERTIFICATES_DIRECTORY,
  CERTIFICATES_VOLUME,
  CONTROLLER_CONTAINER,
  CONTROLLER_FILE,
  ENGINE_SOCKET,
  LABEL,
  WORKER_CONTAINER,
} from '../../model/sites/engine';
import { hostName } from '../../model/values/addresses';
import { controllerAnswers, readControllerSettings } from '../cluster/controller';
import { ROLES, RoleWatch } from '../healing/role-watch';

type Wanted = Docker.ContainerCreateOptions & { name: string; Image: string };

/**
 * The containers that a node runs for its role in a cluster. They are plain containers, so they outlive the cluster.
 */
export class MemberContainers {
  readonly watch: RoleWatch;

  constructor(
    private readonly engine: Engine,
    private readonly directory: string,
  ) {
    this.watch = new RoleWatch(engine, directory);
  }

  async fetchImages({ containers }: RoleConfiguration): Promise<void> {
    for (const [name, declared] of Object.entries(containers)) {
      const { Image } = optionsOf(name, declared);
      if (!(await this.engine.images.has(Image))) await this.engine.images.pull(Image);
    }
  }

  converge({ containers, controller }: RoleConfiguration): Promise<void> {
    const kept = [...Object.keys(containers).map(nameOf), ...(controller ? [CONTROLLER_CONTAINER] : [])];
    return this.watch.change(kept, async () => {
      for (const { name, labels } of await this.engine.ourContainers()) {
        if (Object.values(ROLES).includes(labels[LABEL.role] ?? '') && !kept.includes(name))
          await this.engine.removeContainer(name);
      }
      if (controller) await this.runController(controller);
      else await rm(join(this.directory, CONTROLLER_FILE), { force: true });
      for (const [name, declared] of Object.entries(containers))
        await this.run(ROLES.declared, optionsOf(name, declared));
    });
  }

  /** The root CA's key as it is on disk, which is the copy that the controller uses. */
  async rootKey(): Promise<string | undefined> {
    return (await unlessMissing(readControllerSettings(this.directory)))?.root.key;
  }

  private async runController(given: ControllerSettings): Promise<void> {
    const settings = {
      ...given,
      names: [...given.names, ...(hostName.safeParse(hostname()).success ? [hostname()] : [])],
    };
    const text = JSON.stringify({ format: 1, ...settings });
    await writeAtomically(join(this.directory, CONTROLLER_FILE), text);
    const socket = await socketOf(this.engine, WORKER_CONTAINER);
    await this.run(ROLES.controller, {
      name: CONTROLLER_CONTAINER,
      Image: await imageOfWorker(this.engine),
      Entrypoint: ['node', '/opt/beachhead/node-controller.js'],
      // The controller reads its settings only at start. This digest makes changed settings recreate the container.
      Cmd: [sha256(text)],
      HostConfig: {
        NetworkMode: 'host',
        Binds: [`${socket}:${ENGINE_SOCKET}`, `${CERTIFICATES_VOLUME}:${CERTIFICATES_DIRECTORY}:ro`],
        SecurityOpt: ['label=disable'],
      },
    });
    if (await controllerAnswers(settings)) return;
    const [lastLine] = (await this.engine.logs(CONTROLLER_CONTAINER, 1)).split('\n');
    throw new BeachheadError(
      'NotServing',
      `The controller does not answer on port ${settings.port}; if that is taken, set controller.port. Its log ends: ${lastLine ?? ''}`,
    );
  }

  private async run(role: string, wanted: Wanted): Promise<void> {
    const digest = sha256(JSON.stringify(wanted));
    if ((await this.engine.container(wanted.name))?.labels[LABEL.configuration] !== digest) {
      await this.engine.removeContainer(wanted.name);
      await this.engine.create({
        ...wanted,
        Labels: { [LABEL.role]: role, [LABEL.configuration]: digest },
        HostConfig: {
          ...wanted.HostConfig,
          RestartPolicy: { Name: 'unless-stopped' },
          LogConfig: BOUNDED_LOG,
        },
      });
    }
    await this.engine.start(wanted.name);
    await this.watch.keep(wanted.name);
  }
}

function nameOf(declared: string): string {
  return `beachhead-role-${declared}`;
}

function optionsOf(
  name: string,
  { image, command, environment = {}, volumes, ports = [], network }: DeclaredContainer,
): Wanted {
  const bindings: Record<string, { HostPort: string }[]> = {};
  for (const [outer = '', inner = '', protocol = 'tcp'] of ports.map((each) => each.split(/[:/]/)))
    (bindings[`${inner}/${protocol}`] ??= []).push({ HostPort: outer });
  return {
    name: nameOf(name),
    // With no tag, an engine would pull every one that the registry has.
    Image: /[:@][^/]*$/.test(image) ? image : `${image}:latest`,
    Cmd: command,
    Env: Object.entries(environment).map(([key, value]) => `${key}=${value}`),
    ExposedPorts: Object.fromEntries(Object.keys(bindings).map((port) => [port, {}])),
    HostConfig: { Binds: volumes, PortBindings: bindings, NetworkMode: network },
  };
}
