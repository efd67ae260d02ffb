import { startChild, uuid4 } from '@temporalio/workflow';
import { reasonOf } from './failures';
import { POLLING, serverSteps, summaryOf } from './server-calls';

export interface Delegated<Result = unknown> {
  operation: string;
  state: 'done' | 'waiting' | 'failed';
  reason?: string;
  result?: Result;
}

/** Starts an operation that outlives this one, and follows it until it ends or has to wait for a site. */
export async function delegate<Result>(
  type: string,
  input: object,
  summary: string,
): Promise<Delegated<Result>> {
  const operation = `${type}-${uuid4().replaceAll('-', '').slice(0, 10)}`;
  const child = await startChild(type, {
    workflowId: operation,
    args: [input],
    staticSummary: summaryOf(summary),
    parentClosePolicy: 'ABANDON',
    cancellationType: 'ABANDON',
  });
  const reason = await serverSteps(`Follow ${operation}`, POLLING).awaitRest({
    id: operation,
  });
  if (reason !== undefined) return { operation, state: 'waiting', reason };
  try {
    return { operation, state: 'done', result: (await child.result()) as Result };
  } catch (error) {
    return { operation, state: 'failed', reason: reasonOf(error) };
  }
}
