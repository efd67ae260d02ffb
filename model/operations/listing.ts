/** Which operations a list has, and in which pages. Temporal searches by what it can, and the rest is checked here. */
import { z } from 'zod';
import { period, spanOf } from '../values/moments';
import { clusterName, fqdn, nodeName } from '../values/names';
import { wholeNumber } from '../values/quantities';
import { operationView, type OperationView } from '../views';
import { canFallShort } from './shortfall';
import { SEARCH_ATTRIBUTES } from './steps';
import { OPERATION_TYPES, OPERATIONS, type OperationType } from './table';

/** Their scheduled runs would crowd out all else, so they are listed only when their type is asked for. */
const ROUTINE: OperationType[] = ['renewCertificates', 'backUpCluster', 'collectGarbage'];

export const LISTED = OPERATION_TYPES.filter((type) => !OPERATIONS[type].unlisted);

export const operationsQuery = z.strictObject({
  state: z.enum(operationView.shape.state.options, 'must be running, done, failed or cancelled').optional(),
  type: z.enum(LISTED, `must be one of ${LISTED.join(', ')}`).optional(),
  node: nodeName.optional(),
  proxy: fqdn.optional(),
  cluster: clusterName.optional(),
  by: z.string().trim().max(300).optional().describe('Who started it'),
  ...period,
  limit: wholeNumber(1, 1000).default(50),
  page: z
    .string()
    .regex(/^(started|ended)-\d{1,13}(_[\da-f-]{36})+$/, 'must be taken from the link to the next page')
    .optional(),
});

export type OperationsQuery = z.output<typeof operationsQuery>;

/**
 * Temporal lists the running operations by their start and then the others by their end, the newest first. A page ends
 * at such a time, so operations that start meanwhile shift nothing. `runs` are those of that millisecond which were seen.
 */
export interface Position {
  by: 'started' | 'ended';
  time: number;
  runs: string[];
}

export function positionIn(page: string): Position {
  const [head = '', ...runs] = page.split('_');
  const [by, time] = head.split('-');
  return { by: by as Position['by'], time: Number(time), runs };
}

export function pageAt({ by, time, runs }: Position): string {
  return [`${by}-${time}`, ...runs].join('_');
}

export function positionAfter({ run, startedAt, endedAt }: OperationView, before?: Position): Position {
  const time = Date.parse(endedAt ?? startedAt);
  return {
    by: endedAt ? 'ended' : 'started',
    time,
    runs: [...(before?.time === time ? before.runs : []), run],
  };
}

export const listOf = (words: string[]): string => `(${words.map((word) => `'${word}'`).join(', ')})`;
const literal = (time: number): string => `'${new Date(time).toISOString()}'`;

const STATUSES: Record<OperationView['state'], string> = {
  running: "ExecutionStatus = 'Running'",
  done: "ExecutionStatus = 'Completed'",
  cancelled: "ExecutionStatus IN ('Canceled', 'Terminated')",
  failed: `(ExecutionStatus IN ('Failed', 'TimedOut') OR (ExecutionStatus = 'Completed' AND WorkflowType IN ${listOf(LISTED.filter(canFallShort))}))`,
};

/** Every value in it has been parsed, and so holds no quote. */
export function searchFor(query: OperationsQuery, now: number): string {
  const { state, type, node, proxy, page } = query;
  const { from, to } = spanOf(query, now);
  const position = page === undefined ? undefined : positionIn(page);
  return [
    `WorkflowType IN ${listOf(type ? [type] : LISTED)}`,
    !type && `(WorkflowType NOT IN ${listOf(ROUTINE)} OR TemporalScheduledById IS NULL)`,
    state ? STATUSES[state] : "ExecutionStatus != 'ContinuedAsNew'",
    node && `${SEARCH_ATTRIBUTES.node} = '${node}'`,
    proxy && `${SEARCH_ATTRIBUTES.proxy} = '${proxy}'`,
    from > 0 && `StartTime >= ${literal(from)}`,
    to < Infinity && `StartTime < ${literal(to)}`,
    position?.by === 'started' &&
      `(ExecutionStatus != 'Running' OR StartTime < ${literal(position.time + 1)})`,
    position?.by === 'ended' && `ExecutionStatus != 'Running' AND CloseTime < ${literal(position.time + 1)}`,
  ]
    .filter(Boolean)
    .join(' AND ');
}

/** The filters that Temporal cannot search by, since they are in a workflow's memo. */
export function matchesMemo({ cluster, by }: OperationsQuery, operation: OperationView): boolean {
  const isStarter = by === undefined || by.toLowerCase() === operation.startedBy?.toLowerCase();
  return isStarter && (cluster ?? operation.cluster) === operation.cluster;
}
