/**
 * Runs a site's Temporal worker in a child process, because the SDK's memory is given back only when its process ends.
 * The child polls and sends heartbeats. The steps run in the parent, where the healer's locks and the identity are.
 */
import { fork } from 'node:child_process';
import { OtherProcess } from '../system/calls-between-processes';
import { endOf } from '../system/programs';
import type { GatewayTarget, StartWorker, TaskWorker, WorkerPlan } from './task-worker';

/** Each input is wrapped, since JSON would turn an undefined one in a list into null. */
type ParentCalls = Record<
  'runStep',
  (step: { name: string; inputs: { value?: unknown }[] }, cancelled: AbortSignal) => Promise<unknown>
> &
  Record<'onTrouble', (input: undefined) => void>;

type ChildCalls = Record<'start', (plan: WorkerPlan) => Promise<void>> &
  Record<'reconnect', (target: GatewayTarget) => Promise<void> | undefined> &
  Record<'run', (input: undefined, stop: AbortSignal) => Promise<void> | undefined>;

/** `program` must call `serveAsWorkerProcess`. The key goes to it by a pipe, so no process list shows it. */
export function workerProcess(program: string): StartWorker {
  return async (plan, { runStep, onTrouble }) => {
    const child = fork(program, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
    const exited = endOf(child);
    const end = async (): Promise<void> => {
      child.kill('SIGKILL');
      await exited;
    };
    const handlers: ParentCalls = {
      runStep: ({ name, inputs }, cancelled) =>
        runStep(
          name,
          inputs.map(({ value }) => value),
          cancelled,
        ),
      onTrouble,
    };
    const worker = new OtherProcess<ChildCalls>(child, handlers, "The Temporal worker's process");
    await worker.call('start', plan).catch(async (error: unknown) => {
      await end();
      throw error;
    });

    const stopping = new AbortController();
    const ended = worker.call('run', undefined, stopping.signal).finally(end);
    // The caller may not be waiting for it yet, and an unhandled rejection would end this process.
    ended.catch(() => undefined);
    return {
      ended,
      reconnect: (target) =>
        worker.call('reconnect', target).catch((error: unknown) => {
          // The next child connects with the new certificate.
          if (child.connected) throw error;
        }),
      stop(): void {
        stopping.abort();
      },
    };
  };
}

/** The child's side. It resolves if the parent dies, and must then exit, or it would take tasks that nobody runs. */
export function serveAsWorkerProcess(startWorker: StartWorker): Promise<void> {
  let worker: TaskWorker | undefined;
  const handlers: ChildCalls = {
    async start(plan) {
      worker = await startWorker(plan, {
        runStep: (name, inputs, cancelled) =>
          parent.call('runStep', { name, inputs: inputs.map((value) => ({ value })) }, cancelled),
        onTrouble: () => void parent.call('onTrouble', undefined).catch(() => undefined),
      });
    },
    reconnect: (target) => worker?.reconnect(target),
    run(_, stop) {
      stop.addEventListener('abort', () => worker?.stop());
      return worker?.ended;
    },
  };
  const parent: OtherProcess<ParentCalls> = new OtherProcess(process, handlers, "The site's main process");
  return new Promise((resolve) => process.once('disconnect', resolve));
}
