import { ActivityFailure, isCancellation, type WorkflowInterceptors } from '@temporalio/workflow';
import { BeachheadError } from '../../model/errors';
import { recordedNameOf } from '../../model/operations/recorded-names';
import { asFailure } from './failures';

/**
 * A refusal by the model or by an activity fails its workflow in its own words, wherever it was thrown. A real bug
 * still has its task retried for ever, so that a corrected release can go on from there.
 */
export function interceptors(): WorkflowInterceptors {
  return {
    outbound: [
      {
        scheduleActivity: (input, next) =>
          next({ ...input, activityType: recordedNameOf(input.activityType) }),
      },
    ],
    inbound: [
      {
        async execute(input, next): Promise<unknown> {
          try {
            return await next(input);
          } catch (error) {
            const refused = error instanceof BeachheadError || error instanceof ActivityFailure;
            throw refused && !isCancellation(error) ? asFailure(error) : error;
          }
        },
      },
    ],
  };
}
