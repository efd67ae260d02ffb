import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { startChild, type ChildWorkflowOptions } from '@temporalio/workflow';

/** Starts a workflow that outlives this one, unless one with that id is running already. */
export async function startDetached(
  workflow: (input: unknown) => Promise<unknown>,
  input: object,
  options: Pick<ChildWorkflowOptions, 'staticSummary' | 'workflowRunTimeout'> & { workflowId: string },
): Promise<void> {
  try {
    await startChild(workflow, {
      ...options,
      args: [input],
      parentClosePolicy: 'ABANDON',
      cancellationType: 'ABANDON',
    });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
}
