import {
  ActivityFailure,
  isCancellation,
  proxySinks,
  workflowInfo,
  type WorkflowInterceptors,
} from '@temporalio/workflow';
import { BeachheadError } from '../../model/errors';
import { CONTROL_QUEUE } from '../../model/operations/ids';
import { recordedNameOf } from '../../model/operations/recorded-names';
import { asFailure } from './failures';

type SiteSinks = Record<'sites', { wake: (taskQueue: string) => void }>;

/**
 * Schedules activities under their recorded names, wakes their sites, and makes an uncaught BeachheadError or activity failure fail the
 * workflow with its own message. Any other error is a bug, and Temporal retries the workflow task for ever, so that a
 * corrected release can continue from there.
 */
export function interceptors(): WorkflowInterceptors {
  return {
    outbound: [
      {
        scheduleActivity(input, next): Promise<unknown> {
          const { taskQueue = CONTROL_QUEUE } = input.options;
          // A sink adds no event to the history, so operations that began without it still replay.
          if (taskQueue !== CONTROL_QUEUE && !workflowInfo().unsafe.isReplaying)
            proxySinks<SiteSinks>().sites.wake(taskQueue);
          return next({ ...input, activityType: recordedNameOf(input.activityType) });
        },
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
