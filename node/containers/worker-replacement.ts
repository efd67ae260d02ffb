/**
 * Replaces a node's worker. No worker can do that to itself, so a container of the old image stands by. It puts the old
 * worker back unless the new one proves itself, by taking the very step that asked for it from the server.
 */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { BOUNDED_LOG, type Engine } from '../../adapters/engine/engine';
import { ensureWorker, imageOfWorker } from '../../adapters/engine/worker-container';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import { pollFor } from '../../adapters/system/waiting';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { ENGINE_SOCKET, LABEL, WORKER_CONTAINER } from '../../model/sites/engine';
import { parseJson } from '../../model/values/parse';
import { formatDuration, MINUTE } from '../../model/values/quantities';

const PREVIOUS = `${WORKER_CONTAINER}_previous`;
const GUARD = `${WORKER_CONTAINER}_guard`;
const PROVE_WITHIN = 4 * MINUTE;
const CRASHES_ALLOWED = 2;

const exchange = z.object({
  format: z.literal(1),
  attempt: z.string(),
  image: z.string(),
  state: z.enum(['trying', 'proved', 'failed']),
  reason: z.string().optional(),
});

type Exchange = z.output<typeof exchange>;

export class WorkerReplacement {
  private readonly path: string;

  constructor(
    private readonly engine: Engine,
    directory: string,
  ) {
    this.path = join(directory, 'upgrade.json');
  }

  /** The worker's side. It fails as `Unavailable` until there is an outcome. */
  async request({ attempt, image }: Pick<Exchange, 'attempt' | 'image'>): Promise<void> {
    const last = await this.read();
    const own = await imageOfWorker(this.engine);
    const guard = await this.engine.container(GUARD);
    if (last?.attempt === attempt && last.state === 'failed')
      throw new BeachheadError(
        'NotServing',
        `The old worker is back, because the new one ${last.reason ?? ''}`,
      );
    if (own === image && last?.state !== 'failed')
      return last?.state === 'trying' ? this.write({ ...last, state: 'proved' }) : undefined;

    if (!guard) {
      if (own === image) return undefined;
      await this.write({ format: 1, attempt, image, state: 'trying' });
      await this.engine.create({
        name: GUARD,
        Image: own,
        Cmd: ['guard'],
        Labels: { [LABEL.role]: 'guard' },
        HostConfig: {
          NetworkMode: 'none',
          Binds: await this.bindsOf(WORKER_CONTAINER),
          RestartPolicy: { Name: 'unless-stopped' },
          SecurityOpt: ['label=disable'],
          LogConfig: BOUNDED_LOG,
        },
      });
    }
    await this.engine.start(GUARD);
    throw new BeachheadError('Unavailable', 'The worker is being replaced.');
  }

  /** The guard's side. After a power cut it starts again, and goes on from what it finds. */
  async guard(): Promise<void> {
    const order = await this.read();
    if (order?.state === 'trying') {
      const reason = await this.tryNew(order.image);
      // Once it is stopped it can prove nothing more, so the two never write at once.
      if (
        reason !== undefined &&
        (await this.engine.container(PREVIOUS)) &&
        (await this.engine.container(WORKER_CONTAINER))
      )
        await this.engine.stop(WORKER_CONTAINER);
      if ((await this.read())?.state === 'trying') await this.write({ ...order, state: 'failed', reason });
    }
    if ((await this.read())?.state === 'failed' && (await this.engine.container(PREVIOUS))) {
      await this.engine.removeContainer(WORKER_CONTAINER);
      await this.engine.rename(PREVIOUS, WORKER_CONTAINER);
    }
    await this.engine.start(WORKER_CONTAINER);
    await this.engine.removeContainer(PREVIOUS);
    await this.engine.removeContainer(GUARD);
  }

  /** Gives what is wrong with it, if anything is. */
  private async tryNew(image: string): Promise<string | undefined> {
    try {
      if (!(await this.engine.container(PREVIOUS))) {
        await this.engine.stop(WORKER_CONTAINER);
        await this.engine.rename(WORKER_CONTAINER, PREVIOUS);
      }
      // A swarm's service starts a worker that it finds stopped.
      await this.engine.stop(PREVIOUS);
      const socket = (await this.bindsOf(PREVIOUS))
        .find((bind) => bind.split(':')[1] === ENGINE_SOCKET)
        ?.split(':')[0];
      await ensureWorker(this.engine, image, socket);
    } catch (error) {
      if (hasCode(error, 'Unavailable')) throw error;
      return `did not start. ${messageOf(error)}`;
    }

    const deadline = performance.now() + PROVE_WITHIN;
    const look = async (): Promise<{ fault?: string } | undefined> => {
      if ((await this.read())?.state === 'proved') return {};
      const { RestartCount } = await this.engine.inspect(WORKER_CONTAINER);
      if (RestartCount > CRASHES_ALLOWED) return { fault: 'kept stopping' };
      return performance.now() > deadline
        ? { fault: `took no step from the server in ${formatDuration(PROVE_WITHIN)}` }
        : undefined;
    };
    const { fault } = await pollFor(look, 500);
    return (
      fault &&
      `${fault}. Its last words: ${(await this.engine.logs(WORKER_CONTAINER, 5)).trim().slice(-500) || 'none'}`
    );
  }

  private async bindsOf(name: string): Promise<string[]> {
    return (await this.engine.inspect(name)).HostConfig.Binds ?? [];
  }

  private async read(): Promise<Exchange | undefined> {
    const text = await unlessMissing(readFile(this.path, 'utf8'));
    return text === undefined ? undefined : parseJson(exchange, text, this.path);
  }

  private write(state: Exchange): Promise<void> {
    return writeAtomically(this.path, JSON.stringify(state));
  }
}
