import {
  ApplicationFailure,
  WorkflowNotFoundError,
  type Client,
  type WorkflowExecutionDescription,
  type WorkflowExecutionInfo,
  type WorkflowHandle,
} from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import type { ReconcileTask } from '../../model/clusters/reconcile-tasks';
import { BeachheadError, hasCode } from '../../model/errors';
import { MAX_MEMBERS } from '../../model/limits';
import { CONTROL_QUEUE, fitWorkflowId } from '../../model/operations/ids';
import { canFallShort } from '../../model/operations/shortfall';
import { MESSAGES, SEARCH_ATTRIBUTES, waitingOn, type Step } from '../../model/operations/steps';
import {
  OPERATION_TYPES,
  OPERATIONS,
  type InputOf,
  type OperationType,
  type ResultOf,
} from '../../model/operations/table';
import type { WaitingOn } from '../../model/operations/waits';
import { idOf, type Fqdn, type Lockable, type NodeName } from '../../model/values/names';
import { millisecondsOf, MINUTE, SECOND } from '../../model/values/quantities';
import { quoted } from '../../model/values/text';
import type { OperationDetail, OperationLink, OperationView } from '../../model/views';
import { explainTemporalError } from './errors';
import { outcomeOf, type Outcome } from './outcomes';
import { withRetries } from './retries';
import { reconcileSchedule } from './schedules';

const STATES: Partial<Record<string, OperationView['state']>> = {
  RUNNING: 'running',
  CONTINUED_AS_NEW: 'running',
  COMPLETED: 'done',
  CANCELLED: 'cancelled',
  TERMINATED: 'cancelled',
};

interface Filter {
  runningOnly?: boolean;
  limit: number;
  node?: NodeName;
  proxy?: Fqdn;
}

export function linkTo(id: string): OperationLink {
  return { id, url: `/api/v1/operations/${encodeURIComponent(id)}` };
}

/** Workflows, as operators see them. An operation's id is its workflow's. */
export class Operations {
  /** By run id. A result never changes, so a list reads each one once. */
  private readonly judged = new LRUCache<string, Pick<Outcome, 'state' | 'shortfall'>>({ max: 5000 });

  constructor(
    private readonly client: Client,
    private readonly uiUrl: string | undefined,
  ) {}

  /** Each start gets a new workflow id, so only locks keep two operations from changing one subject at once. */
  async start<Type extends OperationType>(
    type: Type,
    input: InputOf<Type>,
    summary = OPERATIONS[type].summary?.(input),
    workflowId = `${type}-${randomBytes(5).toString('hex')}`,
  ): Promise<OperationLink> {
    const options = {
      workflowId,
      taskQueue: CONTROL_QUEUE,
      args: [input],
      staticSummary: summary,
      memo: { summary },
    };
    await this.ask(() => this.client.workflow.start(type as string, options));
    return linkTo(workflowId);
  }

  /** Every check-in may ask for the same task, so a task that has just failed is not started again for ten minutes. */
  async startReconcileTask({ id, family, type, input }: ReconcileTask): Promise<void> {
    const last = await this.describe(id);
    const cooldown = last?.status.name === 'FAILED' ? 10 * MINUTE : 5 * SECOND;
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

  list({ runningOnly, limit, node, proxy }: Filter): Promise<OperationView[]> {
    const types = `WorkflowType IN (${OPERATION_TYPES.filter((type) => !OPERATIONS[type].unlisted)
      .map((type) => `'${type}'`)
      .join(', ')})`;
    // Routine sweeps and backups would crowd out all else.
    const notable = `${types} AND (WorkflowType NOT IN ('renewCertificates', 'backUpCluster', 'collectGarbage') OR TemporalScheduledById IS NULL)`;
    const query = [
      notable,
      runningOnly ? "ExecutionStatus = 'Running'" : "ExecutionStatus != 'ContinuedAsNew'",
      ...(node ? [`${SEARCH_ATTRIBUTES.node} = '${node}'`] : []),
      ...(proxy ? [`${SEARCH_ATTRIBUTES.proxy} = '${proxy}'`] : []),
    ].join(' AND ');
    return this.ask(async () => {
      const found: WorkflowExecutionInfo[] = [];
      for await (const info of this.client.workflow.list({ query, pageSize: limit })) {
        if (found.push(info) === limit) break;
      }
      return pMap(found, (info) => this.judgedViewOf(info), { concurrency: 8 });
    });
  }

  async show(id: string): Promise<OperationDetail> {
    const description = await this.require(id);
    const view = this.viewOf(description);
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
      const wait = this.viewOf(description).waitingOn;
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
    const { state } = await this.ask(() => this.judgedViewOf(description));
    if (state !== 'running')
      throw new BeachheadError('Conflict', `The operation ${id} has already ended: ${state}.`);
  }

  private async require(id: string): Promise<WorkflowExecutionDescription> {
    const description = await this.describe(id);
    if (description) return description;
    throw new BeachheadError(
      'NotFound',
      `There is no operation ${quoted(id)}, or its history has expired. See "beachhead operation list".`,
    );
  }

  private describe(id: string): Promise<WorkflowExecutionDescription | undefined> {
    return this.ask(() =>
      this.handle(id)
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

  private async judgedViewOf(info: Omit<WorkflowExecutionInfo, 'raw'>): Promise<OperationView> {
    const view = this.viewOf(info);
    const { workflowId, runId, type } = info;
    if (view.state !== 'done' || !canFallShort(type)) return view;
    if (!this.judged.has(runId)) {
      const { state = 'done', shortfall } = await outcomeOf(type, this.handle(workflowId, runId));
      this.judged.set(runId, { state, shortfall });
    }
    return { ...view, ...this.judged.get(runId) };
  }

  private viewOf({
    workflowId,
    runId,
    type,
    status,
    startTime,
    closeTime,
    memo,
  }: Omit<WorkflowExecutionInfo, 'raw'>): OperationView {
    const path = `namespaces/${this.client.options.namespace}/workflows/${encodeURIComponent(workflowId)}/${runId}`;
    return {
      ...linkTo(workflowId),
      type,
      summary: typeof memo?.summary === 'string' ? memo.summary : undefined,
      state: STATES[status.name] ?? 'failed',
      startedAt: startTime.toISOString(),
      endedAt: closeTime?.toISOString(),
      waitingOn: closeTime ? undefined : waitingOn.safeParse(memo?.waitingOn).data,
      temporalUrl: this.uiUrl && `${this.uiUrl}/${path}`,
    };
  }

  private async ask<Value>(call: () => Promise<Value>, within = 15 * SECOND): Promise<Value> {
    try {
      return await this.client.withDeadline(Date.now() + within, call);
    } catch (error) {
      throw explainTemporalError(error, this.client.options.namespace);
    }
  }
}
