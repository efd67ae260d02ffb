/** How a workflow that has closed turned out. */
import {
  ApplicationFailure,
  WorkflowFailedError,
  WorkflowNotFoundError,
  type WorkflowHandle,
} from '@temporalio/client';
import { attempt } from '../../model/errors';
import { canFallShort, shortfallOf } from '../../model/operations/shortfall';
import type { OperationDetail } from '../../model/views';

export type Outcome = Partial<Pick<OperationDetail, 'state' | 'shortfall' | 'result' | 'error'>>;

/** `state` is set only if it differs from Temporal's. */
export async function outcomeOf(type: string, handle: WorkflowHandle): Promise<Outcome> {
  try {
    return judged(type, await handle.result());
  } catch (error) {
    // Temporal still lists a workflow for a moment after its history has expired.
    if (error instanceof WorkflowNotFoundError) return {};
    if (!(error instanceof WorkflowFailedError)) throw error;
    const { cause } = error;
    if (cause instanceof ApplicationFailure)
      return { error: { code: cause.type ?? 'Internal', message: cause.message } };
    return { error: { code: 'Cancelled', message: 'The operation was cancelled.' } };
  }
}

function judged(type: string, result: unknown): Outcome {
  // Somebody else's workflow in the namespace may have the name of one of ours, and any result.
  const shortfall = canFallShort(type) ? attempt(() => shortfallOf(type, result as never)) : undefined;
  if (!shortfall?.failed) return { result, shortfall: shortfall?.message };
  const { message } = shortfall;
  return { result, shortfall: message, state: 'failed', error: { code: 'Incomplete', message } };
}
