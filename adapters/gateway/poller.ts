import { NativeConnection, Worker, type ActivityInterceptorsFactory } from '@temporalio/worker';
import { EventEmitter, once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { BeachheadError } from '../../model/errors';
import { underRecordedNames } from '../../model/operations/recorded-names';
import { endpointOf, joinHostPort } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';
import { loginOf } from '../system/http-client';
import { pause } from '../system/waiting';
import { COMMON_WORKER_OPTIONS, sdkWarnedAt } from '../temporal/worker-runtime';
import type { GatewayClient, GatewayRoute } from './client';

/** The worker's grace time, and a little more for its cancelled activities to report. */
const STOP_WITHIN = COMMON_WORKER_OPTIONS.shutdownGraceTime + 3 * SECOND;

export interface Polling {
  taskQueue: string;
  activities: object;
  /** How long it goes on polling after the last sign of work. */
  awakeFor: number;
}

/** Runs a site's Temporal worker while there is work for it, and no worker in between. */
export class Poller {
  private readonly events = new EventEmitter();
  private wokenAt = performance.now();
  private running: { worker: Worker; connection: NativeConnection } | undefined;
  private steps = 0;

  constructor(
    private readonly gateway: GatewayClient,
    private readonly polling: Polling,
  ) {}

  get isAwake(): boolean {
    return this.running !== undefined;
  }

  wake(): void {
    this.wokenAt = performance.now();
    this.events.emit('woken');
  }

  /** Running activities carry on, and report over the new connection. */
  async reconnect(): Promise<void> {
    const { running, gateway } = this;
    if (!running) return;
    const connection = await connect(gateway.address, gateway.route);
    if (this.running !== running) return connection.close();
    const old = running.connection;
    running.worker.connection = running.connection = connection;
    return old.close();
  }

  /** It starts awake, since nobody wakes a site for the next attempt at a step that it died in. */
  async run(onFirstPoll: () => void, canBeWoken: () => boolean, end: AbortSignal): Promise<void> {
    this.events.once('polling', onFirstPoll);
    while (!end.aborted) {
      await this.poll(canBeWoken, end);
      // It may have been woken again while its worker stopped.
      if (this.isIdle()) await once(this.events, 'woken', { signal: end }).catch(() => undefined);
    }
  }

  private async poll(canBeWoken: () => boolean, end: AbortSignal): Promise<void> {
    const { taskQueue, activities, awakeFor } = this.polling;
    const untilIdle = async (worker: Worker): Promise<void> => {
      while (!end.aborted && !(this.isIdle() && canBeWoken())) {
        await pause(Math.min(awakeFor, SECOND), end);
        // A step may be waiting for as long as polls fail.
        this.wokenAt = Math.max(this.wokenAt, sdkWarnedAt());
        // A worker fails once its polls have been refused for a minute, but its `run` never ends. The site would go on
        // checking in, and take no task ever again.
        if (worker.getState() === 'FAILED')
          throw new BeachheadError('Unavailable', 'The gateway has refused to give this site its tasks.');
      }
    };
    this.wake();
    const connection = await connect(this.gateway.address, this.gateway.route);
    try {
      const worker = await Worker.create({
        ...COMMON_WORKER_OPTIONS,
        connection,
        taskQueue,
        activities: underRecordedNames(activities),
        interceptors: { activity: [...COMMON_WORKER_OPTIONS.interceptors.activity, this.countSteps] },
        // Temporal limits a namespace's open polls.
        maxConcurrentActivityTaskPolls: 2,
      });
      this.running = { worker, connection };
      this.events.emit('polling');
      await runUntil(worker, untilIdle(worker));
    } finally {
      const last = this.running?.connection ?? connection;
      this.running = undefined;
      await last.close().catch(() => undefined);
    }
  }

  private readonly countSteps: ActivityInterceptorsFactory = () => ({
    inbound: {
      execute: async (input, next): Promise<unknown> => {
        this.steps += 1;
        try {
          return await next(input);
        } finally {
          this.steps -= 1;
          this.wake();
        }
      },
    },
  });

  private isIdle(): boolean {
    return this.steps === 0 && performance.now() - this.wokenAt > this.polling.awakeFor;
  }
}

/**
 * A worker's last call has no deadline, so on a connection that hangs it never finishes stopping, whatever its
 * `shutdownForceTime`. It takes no more tasks by then, so it is left to finish by itself.
 */
function runUntil(worker: Worker, done: Promise<void>): Promise<void> {
  const overdue = done.finally(() => setTimeout(STOP_WITHIN, undefined, { ref: false }));
  return Promise.race([worker.runUntil(done), overdue]);
}

function connect(address: string, route: GatewayRoute): Promise<NativeConnection> {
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
