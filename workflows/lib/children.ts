/** Operations that an operation starts. They are named and not imported, so that a parent does not load their code. */
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { executeChild, patched, startChild, uuid4, type ChildWorkflowOptions } from '@temporalio/workflow';
import { fitWorkflowId } from '../../model/operations/ids';
import type { OperationType, ResultOf, StartInput } from '../../model/operations/table';

/** An operation that began under release 1 has the long id in its history, and keeps it. */
export function childId(id: string): string {
  return fitWorkflowId(id) === id || !patched('short-ids') ? id : fitWorkflowId(id);
}

export function runChild<Type extends OperationType>(
  type: Type,
  input: StartInput<Type>,
  options?: ChildWorkflowOptions,
): Promise<ResultOf<Type>> {
  const terms = { ...options, workflowId: options?.workflowId ?? `${type}-${uuid4()}`, args: [input] };
  return executeChild(type as string, terms) as Promise<ResultOf<Type>>;
}

/** Starts an operation that outlives this one, unless one with that id is running already. */
export async function startDetached<Type extends OperationType>(
  type: Type,
  input: StartInput<Type>,
  options: Pick<ChildWorkflowOptions, 'staticSummary' | 'workflowRunTimeout'> & { workflowId: string },
): Promise<void> {
  try {
    await startChild(type as string, {
      ...options,
      workflowId: childId(options.workflowId),
      args: [input],
      parentClosePolicy: 'ABANDON',
      cancellationType: 'ABANDON',
    });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
}
