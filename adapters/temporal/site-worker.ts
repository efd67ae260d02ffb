/** A site's Temporal worker, in this process. */
import { cancellationSignal } from '@temporalio/activity';
import { NativeConnection, Worker } from '@temporalio/worker';
import { setTimeout } from 'node:timers/promises';
import { BeachheadError } from '../../model/errors';
import { endpointOf, joinHostPort } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';
import type { GatewayTarget, TaskWorker, WorkerPlan, WorkerUser } from '../gateway/task-worker';
import { loginOf } from '../system/url-login';
import { pause } from '../system/waiting';
import { COMMON_WORKER_OPTIONS, sdkWarnedAt } from './worker-runtime';

/** The worker's grace time, and a little more for its cancelled activities to report. */
const STOP_WITHIN = COMMON_WORKER_OPTIONS.shutdownGraceTime + 3 * SECOND;

export async function startSdkWorker(
  { target, taskQueue, names }: WorkerPlan,
  user: WorkerUser,
): Promise<TaskWorker> {
  let connection = await connect(target);
  let isOver = false;
  const close = async (): Promise<void> => {
    isOver = true;
    await connection.close().catch(() => undefined);
  };
  const activityFor =
    (name: string) =>
    (...inputs: unknown[]): Promise<unknown> =>
      user.runStep(name, inputs, cancellationSignal());
  const worker = await Worker.create({
    ...COMMON_WORKER_OPTIONS,
    connection,
    taskQueue,
    activities: Object.fromEntries(names.map((name) => [name, activityFor(name)])),
    // Temporal limits a namespace's open polls.
    maxConcurrentActivityTaskPolls: 2,
  }).catch(async (error: unknown) => {
    await close();
    throw error;
  });

  const stopping = new AbortController();
  return {
    ended: runUntil(worker, watch(worker, user, stopping.signal)).finally(close),
    async reconnect(next): Promise<void> {
      const fresh = await connect(next);
      if (isOver) return fresh.close();
      const old = connection;
      worker.connection = connection = fresh;
      return old.close();
    },
    stop(): void {
      stopping.abort();
    },
  };
}

async function watch(worker: Worker, user: WorkerUser, stop: AbortSignal): Promise<void> {
  while (!stop.aborted) {
    const since = performance.now();
    await pause(SECOND, stop);
    if (sdkWarnedAt() >= since) user.onTrouble();
    // A worker fails once its polls have been refused for a minute, but its `run` never ends. The site would go on
    // checking in, and take no task ever again.
    if (worker.getState() === 'FAILED')
      throw new BeachheadError('Unavailable', 'The gateway has refused to give this site its tasks.');
  }
}

/**
 * A worker's last call has no deadline, so on a connection that hangs it never finishes stopping, whatever its
 * `shutdownForceTime`. It takes no more tasks by then, so it is not waited for.
 */
function runUntil(worker: Worker, done: Promise<void>): Promise<void> {
  const overdue = done.finally(() => setTimeout(STOP_WITHIN, undefined, { ref: false }));
  return Promise.race([worker.runUntil(done), overdue]);
}

function connect({ address, route }: GatewayTarget): Promise<NativeConnection> {
  const { root = '', certificate = '', key = '', httpProxy } = route;
  const proxy = httpProxy === undefined ? undefined : new URL(httpProxy);
  return NativeConnection.connect({
    address,
    tls: {
      serverRootCACertificate: Buffer.from(root),
      clientCertPair: { crt: Buffer.from(certificate), key: Buffer.from(key) },
    },
    proxy: proxy && {
      type: 'http-connect',
      targetHost: joinHostPort(endpointOf(proxy)),
      basicAuth: loginOf(proxy),
    },
  });
}
