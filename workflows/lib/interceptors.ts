import { ActivityFailure, isCancellation, type WorkflowInterceptors } from '@temporalio/workflow';
import { BeachheadError } from '../../model/errors';
import { recordedNameOf } from '../../model/operations/recorded-names';
import { asFailure } from './failures';

/**
 * Schedules activities under their recorded names, and makes an uncaught BeachheadError or activity failure fail the
 * workflow with its own message. Any other error is a bug, and Temporal retries the workflow task for ever, so that a
 * corrected release can continue from there.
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
