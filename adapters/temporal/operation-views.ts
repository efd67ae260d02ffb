import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import { defineSearchAttributeKey } from '@temporalio/common';
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import {
  listOf,
  matchesMemo,
  pageAt,
  positionAfter,
  positionIn,
  searchFor,
  type OperationsQuery,
} from '../../model/operations/listing';
import { canFallShort } from '../../model/operations/shortfall';
import { SEARCH_ATTRIBUTES, waitingOn } from '../../model/operations/steps';
import type { OperationLink, OperationView, Page } from '../../model/views';
import { outcomeOf, type Outcome } from './outcomes';

const STATES: Partial<Record<string, OperationView['state']>> = {
  RUNNING: 'running',
  CONTINUED_AS_NEW: 'running',
  COMPLETED: 'done',
  CANCELLED: 'cancelled',
  TERMINATED: 'cancelled',
};

/** A filter that few operations match then gives a short page, and does not run into the request's deadline. */
const MOST_EXAMINED = 1000;

type Execution = Omit<WorkflowExecutionInfo, 'raw'>;

export function linkTo(id: string): OperationLink {
  return { id, url: `/api/v1/operations/${encodeURIComponent(id)}` };
}

/** Describes and lists workflows as operations. */
export class OperationViews {
  /** By run id. A result never changes, so a list reads each one once. */
  private readonly outcomes = new LRUCache<string, Pick<Outcome, 'state' | 'shortfall'>>({ max: 5000 });

  constructor(
    private readonly client: Client,
    private readonly uiUrl: string | undefined,
  ) {}

  /** A workflow that ran to its end is `done` here, even if its result is a failure. `judged` reads that. */
  of(execution: Execution): OperationView {
    const { workflowId, runId, type, status, startTime, closeTime, memo } = execution;
    const path = `namespaces/${this.client.options.namespace}/workflows/${encodeURIComponent(workflowId)}/${runId}`;
    const noted = (name: string): string | undefined =>
      typeof memo?.[name] === 'string' ? memo[name] : undefined;
    const attribute = (name: string): string | undefined =>
      execution.typedSearchAttributes.get(defineSearchAttributeKey(name, 'KEYWORD'));
    return {
      ...linkTo(workflowId),
      run: runId,
      type,
      summary: noted('summary'),
      state: STATES[status.name] ?? 'failed',
      node: attribute(SEARCH_ATTRIBUTES.node),
      proxy: attribute(SEARCH_ATTRIBUTES.proxy),
      cluster: noted('cluster'),
      startedAt: startTime.toISOString(),
      startedBy: noted('startedBy') ?? (attribute('TemporalScheduledById') && '(schedule)'),
      startedWithin: noted('startedWithin'),
      partOf: execution.parentExecution?.workflowId ?? undefined,
      endedAt: closeTime?.toISOString(),
      waitingOn: closeTime ? undefined : waitingOn.safeParse(memo?.waitingOn).data,
      temporalUrl: this.uiUrl && `${this.uiUrl}/${path}`,
    };
  }

  async judged(view: OperationView): Promise<OperationView> {
    const { id, run, type } = view;
    if (view.state !== 'done' || !canFallShort(type)) return view;
    if (!this.outcomes.has(run)) {
      const { state = 'done', shortfall } = await outcomeOf(type, this.client.workflow.getHandle(id, run));
      this.outcomes.set(run, { state, shortfall });
    }
    return { ...view, ...this.outcomes.get(run) };
  }

  async statesOf(ids: string[]): Promise<Map<string, OperationView['state']>> {
    // An id of somebody else's workflow may hold a quote.
    const unasked = [...new Set(ids)].filter((id) => /^\w+-[\da-f-]+$/.test(id));
    const states = new Map<string, OperationView['state']>();
    while (unasked.length > 0) {
      const query = `WorkflowId IN ${listOf(unasked.splice(0, 100))} AND ExecutionStatus != 'ContinuedAsNew'`;
      for await (const execution of this.client.workflow.list({ query }))
        states.set(execution.workflowId, (await this.judged(this.of(execution))).state);
    }
    return states;
  }

  async page(
    query: OperationsQuery,
    isShown: (view: OperationView) => boolean,
  ): Promise<Page<OperationView>> {
    const { limit, state } = query;
    const items: OperationView[] = [];
    const candidates: OperationView[] = [];
    const judgeCandidates = async (): Promise<void> => {
      const judged = await pMap(candidates.splice(0), (each) => this.judged(each), { concurrency: 8 });
      items.push(...judged.filter((each) => (state ?? each.state) === each.state));
    };

    const start = query.page === undefined ? undefined : positionIn(query.page);
    const search = { query: searchFor(query, Date.now()), pageSize: Math.max(limit + 1, 100) };
    let position = start;
    let examined = 0;
    for await (const execution of this.client.workflow.list(search)) {
      if (start?.runs.includes(execution.runId)) continue;
      if (items.length + candidates.length === limit || examined === MOST_EXAMINED) await judgeCandidates();
      if (position && (items.length === limit || examined === MOST_EXAMINED))
        return { items, next: pageAt(position) };
      const view = this.of(execution);
      if (matchesMemo(query, view) && isShown(view)) candidates.push(view);
      position = positionAfter(view, position);
      examined += 1;
    }
    await judgeCandidates();
    return { items };
  }
}
