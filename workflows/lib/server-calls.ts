import { proxyActivities, type ActivityOptions } from '@temporalio/workflow';
import type { ControlActivities } from '../../activities/control';

const DEFAULTS: ActivityOptions = {
  startToCloseTimeout: '5 minutes',
  heartbeatTimeout: '10 seconds',
  retry: { initialInterval: '500 ms', maximumInterval: '15 seconds' },
  // An undo must not overtake a write that is still under way.
  cancellationType: 'WAIT_CANCELLATION_COMPLETED',
};

/** For a step that reads every record of a large fleet. */
export const READING_ALL: ActivityOptions = { startToCloseTimeout: '1 hour' };

/** For an activity that fails until a condition holds. Temporal's retries hold no worker slot and add no events. */
export const POLLING: ActivityOptions = {
  retry: { initialInterval: '100 ms', backoffCoefficient: 1.5, maximumInterval: '5 seconds' },
};

/** Like `POLLING`, for a wait that may last for weeks and that a thousand operations may be in. */
export const SLOW_POLLING: ActivityOptions = {
  retry: { initialInterval: '1 second', backoffCoefficient: 1.2, maximumInterval: '1 minute' },
};

/** Temporal refuses a summary past 400 bytes, and a label may hold a long name. */
export function summaryOf(label: string): string {
  return label.slice(0, 190);
}

export function serverSteps(label: string, options?: ActivityOptions): ControlActivities {
  return proxyActivities<ControlActivities>({ ...DEFAULTS, ...options, summary: summaryOf(label) });
}
