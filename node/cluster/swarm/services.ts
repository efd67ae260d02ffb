import type Docker from 'dockerode';
import { BOUNDED_LOG, notOurs, type Engine } from '../../../adapters/engine/engine';
import { pollFor } from '../../../adapters/system/waiting';
import { canAutoEnrol } from '../../../model/clusters/reconcile-tasks';
import { bootstrapReport, type BootstrapReport } from '../../../model/clusters/reports';
import { attempt, BeachheadError } from '../../../model/errors';
import { isSafeToPull } from '../../../model/fleet/images';
import { ENGINE_SOCKET, HOST_SOCKETS, LABEL, WORKER_CONTAINER } from '../../../model/sites/engine';
import { peerOf, SwarmApi } from './api';

/** The services through which a manager reaches nodes that have no worker yet. */

const WORKER_SERVICE = 'beachhead-node';
const PROGRAM = 'node /opt/beachhead/node.js';
export const BOOTSTRAP_SECRET = 'join-token';

interface Task {
  Status: { State: string; Err?: string };
}

export class SwarmServices {
  private readonly api: SwarmApi;

  constructor(private readonly engine: Engine) {
    this.api = new SwarmApi(engine);
  }

  /**
   * Runs a global service that keeps a worker on every node. Its task is not the worker itself, because a task ends
   * when its node leaves the swarm. The task starts the worker as a plain container.
   */
  async keepWorkers(wanted: string): Promise<void> {
    const image = await this.safeNameOf(wanted);
    const spec = {
      ...serviceOf(WORKER_SERVICE, image, `while ${PROGRAM} keep "$0"; do sleep 300; done`),
      Mode: { Global: {} },
    };
    const found = await this.ours(WORKER_SERVICE);
    if (!found)
      await this.api.ask(`create the service ${WORKER_SERVICE}`, (docker) => docker.createService(spec));
    else if (found.Spec?.Labels?.[LABEL.source] !== image) {
      const update = { _query: { version: found.Version?.Index }, _body: spec };
      await this.api.ask(`update the service ${WORKER_SERVICE}`, (docker) =>
        docker.getService(WORKER_SERVICE).update(update),
      );
    }
  }

  /**
   * Gives the service a safe image name. Release 1 used a "localhost/" tag, which each node pulls from its own port 80.
   */
  async migrateWorkerServiceImage(): Promise<void> {
    const image = (await this.find(WORKER_SERVICE))?.Spec?.Labels?.[LABEL.source];
    if (image !== undefined) await this.keepWorkers(image);
  }

  stopKeepingWorkers(): Promise<void> {
    return this.removeService(WORKER_SERVICE);
  }

  /** Runs a one-shot service on one node, which gives any join token to the worker and reports the host's identity. */
  async runBootstrapTask(
    id: string,
    wanted: string,
    token: Buffer | undefined,
    signal: AbortSignal,
  ): Promise<BootstrapReport> {
    // In service names, labels and the image's commands, "envoy" means the bootstrap task.
    const name = `beachhead-envoy-${id}`;
    const image = await this.safeNameOf(wanted);
    await this.removeBootstrapTask(name);
    try {
      const secret =
        token &&
        (await this.api.ask(
          'store a secret',
          (docker) =>
            docker.createSecret({
              Name: name,
              Labels: { [LABEL.role]: 'envoy' },
              Data: token.toString('base64'),
            }) as Promise<{ id: string }>,
        ));
      const secrets = secret && [
        {
          SecretID: secret.id,
          SecretName: name,
          File: { Name: BOOTSTRAP_SECRET, UID: '0', GID: '0', Mode: 0o400 },
        },
      ];
      const spec = serviceOf(name, image, `exec ${PROGRAM} envoy "$0"`, secrets);
      const once = {
        ...spec.TaskTemplate,
        RestartPolicy: { Condition: 'none' },
        Placement: { Constraints: [`node.id==${id}`] },
      };
      await this.api.ask(`create the service ${name}`, (docker) =>
        docker.createService({ ...spec, TaskTemplate: once }),
      );
      return await this.reportOf(name, await pollFor(() => this.endedTask(name, id), 300, signal), image);
    } finally {
      await this.removeBootstrapTask(name);
    }
  }

  /** Swarm never pulls an image that is named by its id. If this host lacks `image`, its worker's image is used. */
  private async safeNameOf(image: string): Promise<string> {
    if (isSafeToPull(image)) return image;
    const held = await this.engine.askIfThere('inspect an image', (docker) =>
      docker.getImage(image).inspect(),
    );
    return held?.Id ?? (await this.engine.inspect(WORKER_CONTAINER)).Image;
  }

  private async endedTask(service: string, id: string): Promise<Task | undefined> {
    const [task] = (await this.api.ask('list tasks', (docker) =>
      docker.listTasks({ filters: { service: [service] } }),
    )) as Task[];
    if (task && ['complete', 'failed', 'rejected', 'shutdown', 'orphaned'].includes(task.Status.State))
      return task;
    const node = await this.api.node(id);
    if (!node) throw new BeachheadError('NotFound', `The node ${id} is no longer in the swarm.`);
    if (!canAutoEnrol(peerOf(node)))
      throw new BeachheadError('Unavailable', `The node ${id} is down or drained.`);
    return undefined;
  }

  private async reportOf(service: string, { Status }: Task, image: string): Promise<BootstrapReport> {
    if (Status.State === 'rejected')
      throw new BeachheadError(
        'Unavailable',
        `The node cannot run ${image} (${Status.Err ?? ''}). Load that image there, or put it in a registry.`,
      );
    const framed = await this.api.ask('read a log', (docker) =>
      docker.getService(service).logs({ stdout: true, stderr: true, tail: 5 }),
    );
    const last = (await this.engine.textOf(framed)).trim().split('\n').at(-1) ?? '';
    const report = attempt(() => bootstrapReport.parse(JSON.parse(last)));
    if (report) return report;
    throw new BeachheadError(
      'Unavailable',
      last.replace(/^beachhead: /, '').slice(0, 1000) || `The task ended: ${Status.Err ?? Status.State}`,
    );
  }

  private async removeBootstrapTask(name: string): Promise<void> {
    await this.removeService(name);
    await this.api.askIfThere('remove a secret', (docker) => docker.getSecret(name).remove());
  }

  private async removeService(name: string): Promise<void> {
    if (await this.ours(name))
      await this.api.askIfThere(`remove the service ${name}`, (docker) => docker.getService(name).remove());
  }

  private async ours(name: string): Promise<Docker.Service | undefined> {
    const found = await this.find(name);
    if (found && !found.Spec?.Labels?.[LABEL.role]) throw notOurs('service', name);
    return found;
  }

  private find(name: string): Promise<Docker.Service | undefined> {
    return this.api.askIfThere(
      `inspect the service ${name}`,
      (docker) => docker.getService(name).inspect() as Promise<Docker.Service>,
    );
  }
}

function serviceOf(name: string, image: string, script: string, secrets?: object[]): Docker.ServiceSpec {
  const container = {
    Image: image,
    Command: ['sh', '-c', `trap 'exit 0' TERM; (${script}) & wait $!`, image],
    Mounts: [{ Type: 'bind', Source: HOST_SOCKETS.docker, Target: ENGINE_SOCKET }],
    Privileges: { SELinuxContext: { Disable: true } },
    Secrets: secrets,
  };
  return {
    Name: name,
    Labels: { [LABEL.role]: 'service', [LABEL.source]: image },
    TaskTemplate: {
      ContainerSpec: container as Docker.ContainerSpec,
      LogDriver: { Name: BOUNDED_LOG.Type, Options: BOUNDED_LOG.Config },
    },
  };
}
