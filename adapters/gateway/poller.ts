import { EventEmitter, once } from 'node:events';
import { underRecordedNames } from '../../model/operations/recorded-names';
import { SECOND } from '../../model/values/quantities';
import { firstOf, pause } from '../system/waiting';
import { withCancellation } from './cancellation';
import type { GatewayClient } from './client';
import type { GatewayTarget, StartWorker, TaskWorker } from './task-worker';

type Steps = Partial<Record<string, (...inputs: unknown[]) => unknown>>;

export interface Polling {
  taskQueue: string;
  activities: object;
  /** How long it goes on polling after the last sign of work. */
  awakeFor: number;
  startWorker: StartWorker;
}

/** Runs a site's Temporal worker while there is work for it, and no worker in between. */
export class Poller {
  isAwake = false;
  private readonly events = new EventEmitter();
  private wokenAt = performance.now();
  private worker: TaskWorker | undefined;
  private runningSteps = 0;

  constructor(
    private readonly gateway: GatewayClient,
    private readonly polling: Polling,
  ) {}

  wake(): void {
    this.wokenAt = performance.now();
    this.events.emit('woken');
  }

  async reconnect(): Promise<void> {
    await this.worker?.reconnect(this.target);
  }

  /** It starts awake, since nobody wakes a site for the next attempt at a step that it died in. */
  async run(onFirstPoll: () => void, canBeWoken: () => boolean, end: AbortSignal): Promise<void> {
    this.events.once('polling', onFirstPoll);
    while (!end.aborted) {
      this.isAwake = true;
      await this.poll(canBeWoken, end).finally(() => (this.isAwake = false));
      // It may have been woken again while its worker stopped.
      if (this.isIdle()) await once(this.events, 'woken', { signal: end }).catch(() => undefined);
    }
  }

  private get target(): GatewayTarget {
    return { address: this.gateway.address, route: this.gateway.route };
  }

  private async poll(canBeWoken: () => boolean, end: AbortSignal): Promise<void> {
    const { taskQueue, activities, awakeFor, startWorker } = this.polling;
    const steps = underRecordedNames(activities) as Steps;
    const untilIdle = async (over: AbortSignal): Promise<void> => {
      while (!over.aborted && !(this.isIdle() && canBeWoken())) await pause(Math.min(awakeFor, SECOND), over);
    };
    const { target } = this;
    const worker = await startWorker(
      { target, taskQueue, names: Object.keys(steps) },
      {
        runStep: (name, inputs, cancelled) => this.runStep(() => steps[name]?.(...inputs), cancelled),
        // A step may be waiting for as long as polls fail.
        onTrouble: () => (this.wokenAt = performance.now()),
      },
    );
    this.worker = worker;
    this.wake();
    try {
      // The certificate may have been renewed while the worker started, and the old one is about to be refused.
      if (target.route !== this.gateway.route) await this.reconnect();
      this.events.emit('polling');
      await firstOf(end, [untilIdle, () => worker.ended]);
    } finally {
      worker.stop();
      await worker.ended.finally(() => (this.worker = undefined));
    }
  }

  private async runStep(step: () => unknown, cancelled: AbortSignal): Promise<unknown> {
    this.runningSteps += 1;
    try {
      return await withCancellation(cancelled, step);
    } finally {
      this.runningSteps -= 1;
      this.wake();
    }
  }

  private isIdle(): boolean {
    return this.runningSteps === 0 && performance.now() - this.wokenAt > this.polling.awakeFor;
  }
}
