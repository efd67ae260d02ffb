/**
 * Replaces a node's worker. A worker cannot replace its own container, so a guard container of the old image does it.
 * The new worker proves that it works by receiving the server's retry of the activity that asked for the replacement.
 * If it does not, the guard restores the old worker.
 */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { BOUNDED_LOG, type Engine } from '../../adapters/engine/engine';
import { ensureWorker, imageOfWorker, socketOf } from '../../adapters/engine/worker-container';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import { pollFor } from '../../adapters/system/waiting';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import {
  CERTIFICATES_DIRECTORY,
  CERTIFICATES_VOLUME,
  ENGINE_SOCKET,
  LABEL,
  WORKER_CONTAINER,
} from '../../model/sites/engine';
import { parseJson } from '../../model/values/parse';
import { formatDuration, MINUTE } from '../../model/values/quantities';
import { ContainerLogs } from './container-logs';

const PREVIOUS = `${WORKER_CONTAINER}_previous`;
const GUARD = `${WORKER_CONTAINER}_guard`;
const PROVE_WITHIN = 4 * MINUTE;
const CRASHES_ALLOWED = 2;

const replacementState = z.object({
  format: z.literal(1),
  attempt: z.string(),
  image: z.string(),
  state: z.enum(['trying', 'proved', 'failed']),
  reason: z.string().optional(),
});

type ReplacementState = z.output<typeof replacementState>;

export class WorkerReplacement {
  private readonly path: string;
  private readonly logs: ContainerLogs;

  constructor(
    private readonly engine: Engine,
    directory: string,
  ) {
    this.logs = new ContainerLogs(engine, directory);
    this.path = join(directory, 'upgrade.json');
  }

  /** Runs in the worker, old or new. It throws `Unavailable` until there is an outcome, so the activity is retried. */
  async request({ attempt, image }: Pick<ReplacementState, 'attempt' | 'image'>): Promise<void> {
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
          Binds: [
            `${await socketOf(this.engine, WORKER_CONTAINER)}:${ENGINE_SOCKET}`,
            `${CERTIFICATES_VOLUME}:${CERTIFICATES_DIRECTORY}`,
          ],
          RestartPolicy: { Name: 'unless-stopped' },
          SecurityOpt: ['label=disable'],
          LogConfig: BOUNDED_LOG,
        },
      });
    }
    await this.engine.start(GUARD);
    throw new BeachheadError('Unavailable', 'The worker is being replaced.');
  }

  /** Runs in the guard container. After a power cut it starts again, and continues from the saved state. */
  async guard(): Promise<void> {
    const replacement = await this.read();
    if (replacement?.state === 'trying') {
      const reason = await this.tryNew(replacement.image);
      // Stop the new worker first, so that it cannot write "proved" while we write "failed".
      if (
        reason !== undefined &&
        (await this.engine.container(PREVIOUS)) &&
        (await this.engine.container(WORKER_CONTAINER))
      )
        await this.engine.stop(WORKER_CONTAINER);
      if ((await this.read())?.state === 'trying')
        await this.write({ ...replacement, state: 'failed', reason });
    }
    if ((await this.read())?.state === 'failed' && (await this.engine.container(PREVIOUS))) {
      await this.logs.keep(undefined);
      await this.engine.removeContainer(WORKER_CONTAINER);
      await this.engine.rename(PREVIOUS, WORKER_CONTAINER);
    }
    await this.engine.start(WORKER_CONTAINER);
    if (await this.engine.container(PREVIOUS)) await this.logs.keep(undefined, PREVIOUS);
    await this.engine.removeContainer(PREVIOUS);
    await this.engine.removeContainer(GUARD);
  }

  /** Starts the new worker and waits for its proof. Returns the reason if it fails. */
  private async tryNew(image: string): Promise<string | undefined> {
    try {
      if (!(await this.engine.container(PREVIOUS))) {
        await this.engine.stop(WORKER_CONTAINER);
        await this.engine.rename(WORKER_CONTAINER, PREVIOUS);
      }
      // Stop it again: a swarm's worker service may have restarted the old worker before it was renamed.
      await this.engine.stop(PREVIOUS);
      await ensureWorker(this.engine, image, await socketOf(this.engine, PREVIOUS));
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
      `${fault}. Its log ends: ${(await this.engine.logs(WORKER_CONTAINER, 5)).trim().slice(-500) || 'none'}`
    );
  }

  private async read(): Promise<ReplacementState | undefined> {
    const text = await unlessMissing(readFile(this.path, 'utf8'));
    return text === undefined ? undefined : parseJson(replacementState, text, this.path);
  }

  private write(state: ReplacementState): Promise<void> {
    return writeAtomically(this.path, JSON.stringify(state));
  }
}
