import {
  ApplicationFailure,
  WorkflowNotFoundError,
  type Client,
  type WorkflowExecutionDescription,
  type WorkflowHandle,
} from '@temporalio/client';
import { randomBytes } from 'node:crypto';
import type { ReconcileTask } from '../../model/clusters/reconcile-tasks';
import { BeachheadError, hasCode } from '../../model/errors';
import { MAX_MEMBERS } from '../../model/limits';
import { CONTROL_QUEUE, fitWorkflowId } from '../../model/operations/ids';
import type { OperationsQuery } from '../../model/operations/listing';
import { MESSAGES, SEARCH_ATTRIBUTES, type Step } from '../../model/operations/steps';
import { OPERATIONS, type InputOf, type OperationType, type ResultOf } from '../../model/operations/table';
import type { WaitingOn } from '../../model/operations/waits';
import { idOf, type Fqdn, type Lockable } from '../../model/values/names';
import { millisecondsOf, MINUTE, SECOND } from '../../model/values/quantities';
import { quoted } from '../../model/values/text';
import type { OperationDetail, OperationLink, OperationView, Page } from '../../model/views';
import { explainTemporalError } from './errors';
import { linkTo, OperationViews } from './operation-views';
import { outcomeOf, type Outcome } from './outcomes';
import { withRetries } from './retries';
import { reconcileSchedule } from './schedules';

interface StartOptions {
  summary?: string;
  id?: string;
  by?: { name: string; selector?: string };
}

export function noSuchOperation(id: string): BeachheadError {
  return new BeachheadError(
    'NotFound',
    `There is no operation ${quoted(id)}, or its history has expired. See "beachhead operation list".`,
  );
}

export function newOperationId(type: OperationType): string {
  return `${type}-${randomBytes(5).toString('hex')}`;
}

/** Workflows, as operators see them. An operation's id is its workflow's. */
export class Operations {
  private readonly views: OperationViews;

  constructor(
    private readonly client: Client,
    uiUrl: string | undefined,
  ) {
    this.views = new OperationViews(client, uiUrl);
  }

  /** Each start gets a new workflow id, so only locks keep two operations from changing one subject at once. */
  async start<Type extends OperationType>(
    type: Type,
    input: InputOf<Type>,
    { summary = OPERATIONS[type].summary?.(input), id = newOperationId(type), by }: StartOptions = {},
  ): Promise<OperationLink> {
    const options = {
      workflowId: id,
      taskQueue: CONTROL_QUEUE,
      args: [input],
      staticSummary: summary,
      memo: { summary, startedBy: by?.name, startedWithin: by?.selector },
    };
    await this.ask(() => this.client.workflow.start(type as string, options));
    return linkTo(id);
  }

  /**
   * Every check-in may ask for the same task, so a task that has just failed is not started again for ten minutes. A run
   * from before the member's `enrolledAt` does not count: it failed in a cluster that the node has left.
   */
  async startReconcileTask({ id, family, type, input }: ReconcileTask, enrolledAt: number): Promise<void> {
    const last = await this.describe(id);
    const hasFailed = last?.status.name === 'FAILED' && last.startTime.getTime() >= enrolledAt;
    const cooldown = hasFailed ? 10 * MINUTE : 5 * SECOND;
    if (last && Date.now() - (last.closeTime?.getTime() ?? Infinity) < cooldown) return;
    const siblings = `WorkflowId STARTS_WITH '${family ?? ''}' AND ExecutionStatus = 'Running'`;
    if (family && (await this.ask(() => this.client.workflow.count(siblings))).count >= MAX_MEMBERS) return;
    const options = {
      workflowId: id,
      taskQueue: CONTROL_QUEUE,
      args: [input],
      workflowIdConflictPolicy: 'USE_EXISTING' as const,
    };
    await this.ask(() => this.client.workflow.start(type, options));
  }

  scheduleBackups(name: string, interval: string | undefined): Promise<void> {
    const every = millisecondsOf(interval ?? '0s');
    const wanted = every > 0 ? { every, jitter: Math.floor(every / 4), input: { name } } : undefined;
    return this.ask(() => reconcileSchedule(this.client, 'backUpCluster', wanted, `backup/${name}`));
  }

  /** Runs a short workflow, and returns its result or throws its error. */
  async run<Type extends OperationType>(type: Type, input: InputOf<Type>): Promise<ResultOf<Type>> {
    const handle = this.handle((await this.start(type, input)).id);
    // Longer than the timeout of a call to a site, or a site that hangs would be reported as an outage of Temporal.
    return this.ask(() => handle.result() as Promise<ResultOf<Type>>, 140 * SECOND);
  }

  /** Waits for an operation to end, and throws `Unavailable` if it has not by then. */
  outcome(type: OperationType, id: string, within: number): Promise<Outcome> {
    return this.ask(() => outcomeOf(type, this.handle(id)), within);
  }

  /** Returns the handler's answer, or nothing if the workflow has ended. A refusal is thrown. */
  update<Result>(id: string, name: string, ...args: unknown[]): Promise<Result | undefined> {
    return this.ask(async () => {
      try {
        return await this.handle(id).executeUpdate<Result, [unknown]>(name, { args: args as [unknown] });
      } catch (error) {
        const cause = (error as Error).cause;
        const endedFirst =
          cause instanceof ApplicationFailure && cause.type === 'AcceptedUpdateCompletedWorkflow';
        if (error instanceof WorkflowNotFoundError || endedFirst) return undefined;
        throw error;
      }
    }, 25 * SECOND);
  }

  signal(id: string, name: string): Promise<void> {
    return this.ask(() =>
      this.handle(id)
        .signal(name)
        .catch((error: unknown) => {
          if (!(error instanceof WorkflowNotFoundError)) throw error;
        }),
    );
  }

  /** The ids of the running workflows of one type that concern a proxy. Temporal lists a new one a moment late. */
  runningFor(proxy: Fqdn, type: string): Promise<string[]> {
    const query = `WorkflowType = '${type}' AND ExecutionStatus = 'Running' AND ${SEARCH_ATTRIBUTES.proxy} = '${proxy}'`;
    return this.ask(async () => {
      const ids: string[] = [];
      for await (const { workflowId } of this.client.workflow.list({ query })) ids.push(workflowId);
      return ids;
    });
  }

  page(query: OperationsQuery, isShown: (view: OperationView) => boolean): Promise<Page<OperationView>> {
    return this.ask(() => this.views.page(query, isShown));
  }

  async list(query: OperationsQuery): Promise<OperationView[]> {
    return (await this.page(query, () => true)).items;
  }

  /** By id. One whose history has expired is left out. */
  statesOf(ids: string[]): Promise<Map<string, OperationView['state']>> {
    return this.ask(() => this.views.statesOf(ids), 3 * SECOND);
  }

  async view(id: string): Promise<OperationView> {
    return this.views.of(await this.require(id));
  }

  /** Without `run`, it shows the last operation that had this id. */
  async show(id: string, run?: string): Promise<OperationDetail> {
    const description = await this.require(id, run);
    if (description.status.name === 'CONTINUED_AS_NEW' && run !== undefined) return this.show(id);
    const view = this.views.of(description);
    const handle = this.handle(id, description.runId);
    const steps = await this.stepsOf(id, description.runId);
    if (view.state === 'running') return { ...view, steps: withRetries(steps, description) };
    return { ...view, steps, ...(await this.ask(() => outcomeOf(view.type, handle))) };
  }

  /** A workflow that refused its input, or is not ours, has no steps to give. */
  private stepsOf(id: string, runId?: string): Promise<Step[]> {
    return this.ask(() => this.handle(id, runId).query<Step[]>(MESSAGES.steps), 5 * SECOND).catch(() => []);
  }

  async cancel(id: string): Promise<void> {
    await this.requireRunning(id);
    await this.ask(() => this.handle(id).cancel());
  }

  async approve(id: string): Promise<void> {
    await this.requireRunning(id);
    const send = (): Promise<boolean | undefined> => this.update(id, MESSAGES.approve);
    // A wait that began under release 1 enters the history only once an update has been refused, so try a second time.
    const approved = await send().catch((error: unknown) => {
      if (hasCode(error, 'Conflict')) return send();
      throw error;
    });
    if (!approved) await this.requireRunning(id);
  }

  /** What an operation is blocked on. If it waits for another operation, the chain is followed to its end. */
  async progressOf(id: string): Promise<WaitingOn | 'working' | 'ended'> {
    const seen = new Set<string>();
    for (let next = id; !seen.has(next);) {
      seen.add(next);
      const description = await this.running(next);
      if (!description) return next === id ? 'ended' : 'working';
      const wait = this.views.of(description).waitingOn;
      if (wait?.operation === undefined) return wait ?? 'working';
      next = wait.operation;
    }
    return 'working';
  }

  async holderOf(lock: Lockable): Promise<string | undefined> {
    return (await this.running(fitWorkflowId(idOf(lock))))?.parentExecution?.workflowId ?? undefined;
  }

  async running(id: string): Promise<WorkflowExecutionDescription | undefined> {
    const description = await this.describe(id);
    return description?.status.name === 'RUNNING' ? description : undefined;
  }

  private async requireRunning(id: string): Promise<void> {
    const description = await this.require(id);
    const { state } = await this.ask(() => this.views.judged(this.views.of(description)));
    if (state !== 'running')
      throw new BeachheadError('Conflict', `The operation ${id} has already ended: ${state}.`);
  }

  private async require(id: string, run?: string): Promise<WorkflowExecutionDescription> {
    const description = await this.describe(id, run);
    if (description) return description;
    throw noSuchOperation(id);
  }

  private describe(id: string, run?: string): Promise<WorkflowExecutionDescription | undefined> {
    return this.ask(() =>
      this.handle(id, run)
        .describe()
        .catch((error: unknown) => {
          if (error instanceof WorkflowNotFoundError) return undefined;
          throw error;
        }),
    );
  }

  private handle(id: string, runId?: string): WorkflowHandle {
    return this.client.workflow.getHandle(id, runId);
  }

  private async ask<Value>(call: () => Promise<Value>, within = 15 * SECOND): Promise<Value> {
    try {
      return await this.client.withDeadline(Date.now() + within, call);
    } catch (error) {
      throw explainTemporalError(error, this.client.options.namespace);
    }
  }
}
