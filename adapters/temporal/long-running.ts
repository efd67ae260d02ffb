/** Finds the operations that have run for long enough to be stuck, with what Temporal knows of their retries. */
import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { defineSearchAttributeKey } from '@temporalio/common';
import pMap from 'p-map';
import type { RunningOperation } from '../../model/health/stuck';
import { NOT_YET, SEARCH_ATTRIBUTES, waitingOn } from '../../model/operations/steps';
import { OPERATION_TYPES, OPERATIONS, type OperationType } from '../../model/operations/table';
import { MINUTE } from '../../model/values/quantities';

const TYPES = OPERATION_TYPES.filter((type) => type !== 'watchHealth').map((type) => `'${type}'`);

export function longRunning(client: Client, startedBefore: number): Promise<RunningOperation[]> {
  const before = new Date(startedBefore).toISOString();
  const query = `WorkflowType IN (${TYPES.join()}) AND ExecutionStatus = 'Running' AND StartTime < '${before}'`;
  return client.withDeadline(Date.now() + MINUTE, () =>
    pMap(
      client.workflow.list({ query }),
      async ({ workflowId: id, runId, type, startTime, memo, typedSearchAttributes }) => {
        const subject = (name: string): string | undefined =>
          typedSearchAttributes.get(defineSearchAttributeKey(name, 'KEYWORD'));
        const wait = waitingOn.safeParse(memo?.waitingOn).data;
        return {
          id,
          summary: typeof memo?.summary === 'string' ? memo.summary : type,
          startedAt: startTime.toISOString(),
          node: subject(SEARCH_ATTRIBUTES.node),
          proxy: subject(SEARCH_ATTRIBUTES.proxy),
          cluster: typeof memo?.cluster === 'string' ? memo.cluster : undefined,
          waitingOn: wait,
          hasDeadline: OPERATIONS[type as OperationType].hasDeadline,
          // Thousands may wait for a join or a site, so only the others cost a call each.
          failing: wait ? undefined : retriesOf(await client.workflow.getHandle(id, runId).describe()),
        };
      },
      { concurrency: 4 },
    ),
  );
}

function retriesOf({ raw }: WorkflowExecutionDescription): RunningOperation['failing'] {
  const attempts = raw.pendingWorkflowTask?.attempt ?? 0;
  if (attempts > 1) return { attempts, message: 'the server cannot run its workflow. Its log says why.' };
  // A step that polls fails by design.
  const step = raw.pendingActivities?.find(
    ({ lastFailure }) => lastFailure && lastFailure.applicationFailureInfo?.type !== NOT_YET,
  );
  return step && { attempts: step.attempt ?? 0, message: step.lastFailure?.message?.slice(0, 500) ?? '' };
}
