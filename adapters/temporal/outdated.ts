import type { Client } from '@temporalio/client';
import { arrayFromPayloads, defaultPayloadConverter } from '@temporalio/common';
import { Worker, type WorkflowBundleOption } from '@temporalio/worker';
import { DeterminismViolationError } from '@temporalio/workflow';
import { CONTROL_QUEUE } from '../../model/operations/ids';
import type { Log } from '../system/log';

/** Types whose steps differ between releases, and that can be run again from any point. */
export const STARTED_AGAIN = ['removeNode', 'removeProxy'];

/**
 * Restarts, under the same id, each running workflow that this release cannot replay and that would be stuck for ever.
 */
export async function restartOutdated(
  client: Client,
  workflowBundle: WorkflowBundleOption,
  log: Log,
): Promise<void> {
  const query = `WorkflowType IN (${STARTED_AGAIN.map((type) => `'${type}'`).join()}) AND ExecutionStatus = 'Running'`;
  for await (const { workflowId, runId, type, memo } of client.workflow.list({ query })) {
    const handle = client.workflow.getHandle(workflowId, runId);
    const history = await handle.fetchHistory();
    const failure: unknown = await Worker.runReplayHistory({ workflowBundle }, history, workflowId).catch(
      (error: unknown) => error,
    );
    // The listing may lag, or another server may have got here first.
    if (
      !(failure instanceof DeterminismViolationError) ||
      (await handle.describe()).status.name !== 'RUNNING'
    )
      continue;
    const input = history.events?.[0]?.workflowExecutionStartedEventAttributes?.input;
    await client.workflow.start(type, {
      workflowId,
      memo,
      taskQueue: CONTROL_QUEUE,
      args: arrayFromPayloads(defaultPayloadConverter, input?.payloads),
      workflowIdConflictPolicy: 'TERMINATE_EXISTING',
    });
    log.info(`Started ${workflowId} again, since its steps have changed in this release`);
  }
}
