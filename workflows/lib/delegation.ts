import { startChild, uuid4 } from '@temporalio/workflow';
import type { OperationType, ResultOf, StartInput } from '../../model/operations/table';
import { reasonOf } from './failures';
import { POLLING, serverSteps, summaryOf } from './server-calls';

export interface Delegated<Result = unknown> {
  operation: string;
  state: 'done' | 'waiting' | 'failed';
  reason?: string;
  result?: Result;
}

/** Starts an operation that outlives this one, and follows it until it ends or begins an open-ended wait. */
export async function delegate<Type extends OperationType>(
  type: Type,
  input: StartInput<Type>,
  summary: string,
): Promise<Delegated<ResultOf<Type>>> {
  const operation = `${type}-${uuid4().replaceAll('-', '').slice(0, 10)}`;
  const child = await startChild(type as string, {
    workflowId: operation,
    args: [input],
    staticSummary: summaryOf(summary),
    parentClosePolicy: 'ABANDON',
    cancellationType: 'ABANDON',
  });
  const reason = await serverSteps(`Follow ${operation}`, POLLING).followOperation({
    id: operation,
  });
  if (reason !== undefined) return { operation, state: 'waiting', reason };
  try {
    return { operation, state: 'done', result: (await child.result()) as ResultOf<Type> };
  } catch (error) {
    return { operation, state: 'failed', reason: reasonOf(error) };
  }
}
