/** Finds the sites for which steps are waiting. Its cost follows the running operations, and not the fleet's size. */
import type { Client } from '@temporalio/client';
import { defineSearchAttributeKey } from '@temporalio/common';
import pMap from 'p-map';
import { CONTROL_QUEUE } from '../../model/operations/ids';
import { SEARCH_ATTRIBUTES, waitingOn } from '../../model/operations/steps';
import { idOf } from '../../model/values/names';
import { MINUTE } from '../../model/values/quantities';

const QUERY = `TaskQueue = '${CONTROL_QUEUE}' AND ExecutionStatus = 'Running'`;
const KINDS = ['node', 'proxy'] as const;

/** Returns their queues. A step that no site takes becomes a listed wait within seconds, or else fails. */
export async function awaitedSites(client: Client): Promise<string[]> {
  const queues = await client.withDeadline(Date.now() + MINUTE, () =>
    pMap(
      client.workflow.list({ query: QUERY }),
      async ({ workflowId, runId, memo, typedSearchAttributes }) => {
        const wait = waitingOn.safeParse(memo?.waitingOn).data;
        if (!wait) return [];
        const named = wait.kind === 'site' ? KINDS.map((kind) => idOf({ kind, name: wait.name })) : [];
        const hasOneSubject = KINDS.some((kind) =>
          typedSearchAttributes.get(defineSearchAttributeKey(SEARCH_ATTRIBUTES[kind], 'KEYWORD')),
        );
        if (hasOneSubject) return named;
        // The memo has only the first of an operation's waits.
        const { raw } = await client.workflow.getHandle(workflowId, runId).describe();
        return [
          ...named,
          ...(raw.pendingActivities ?? []).flatMap((step) => step.activityOptions?.taskQueue?.name ?? []),
        ];
      },
      { concurrency: 4 },
    ),
  );
  return [...new Set(queues.flat())].filter((queue) => queue !== CONTROL_QUEUE);
}
