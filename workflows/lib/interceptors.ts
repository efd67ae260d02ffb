import type { WorkflowInterceptors } from '@temporalio/workflow';
import { BeachheadError } from '../../model/errors';
import { asFailure } from './failures';

/**
 * A refusal by the model fails its workflow, wherever it was thrown. Temporal would take it for a bug and
 * retry the task for ever. That is still what happens to a real bug, so a corrected release can go on from there.
 */
export function interceptors(): WorkflowInterceptors {
  return {
    inbound: [
      {
        async execute(input, next): Promise<unknown> {
          try {
            return await next(input);
          } catch (error) {
            throw error instanceof BeachheadError ? asFailure(error) : error;
          }
        },
      },
    ],
  };
}
