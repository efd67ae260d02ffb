/** Operations that an operation starts. They are named and not imported, so that a parent does not load their code. */
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { executeChild, startChild, uuid4, type ChildWorkflowOptions } from '@temporalio/workflow';
import type { OperationType, ResultOf, StartInput } from '../../model/operations/table';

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
      args: [input],
      parentClosePolicy: 'ABANDON',
      cancellationType: 'ABANDON',
    });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
}
