import { ScheduleAlreadyRunning, ScheduleNotFoundError, type Client } from '@temporalio/client';
import { CONTROL_QUEUE } from '../../model/operations/ids';
import { SECOND } from '../../model/values/quantities';

export interface Recurrence {
  every: number;
  input: object;
  /** Each run is put off by up to this much, so that many Schedules do not all fire at once. */
  jitter?: number;
  /** Starts a run now too, unless one is going on or the Schedule is paused. */
  startAtOnce?: boolean;
}

/**
 * Creates or updates a Temporal Schedule to match `wanted`, or deletes it if `wanted` is undefined. A paused Schedule
 * stays paused.
 */
export async function reconcileSchedule(
  client: Client,
  workflowType: string,
  wanted: Recurrence | undefined,
  id = workflowType,
): Promise<void> {
  const handle = client.schedule.getHandle(id);
  if (!wanted) {
    await handle.delete().catch((error: unknown) => {
      if (!(error instanceof ScheduleNotFoundError)) throw error;
    });
    return;
  }

  const terms = {
    spec: { intervals: [{ every: wanted.every }], jitter: wanted.jitter },
    action: {
      type: 'startWorkflow' as const,
      workflowType,
      workflowId: id,
      taskQueue: CONTROL_QUEUE,
      args: [wanted.input],
    },
    // A run that is due while one goes on is skipped. After an outage, one run makes up for all that were missed.
    policies: { overlap: 'SKIP' as const, catchupWindow: Math.max(wanted.every, 10 * SECOND) },
  };
  try {
    await client.schedule.create({ scheduleId: id, ...terms });
  } catch (error) {
    if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    await handle.update(({ state }) => ({ ...terms, state }));
  }
  // The SDK's `triggerImmediately` starts a run that the Schedule does not track, and so would not skip the next.
  if (wanted.startAtOnce && !(await handle.describe()).state.paused) await handle.trigger('SKIP');
}
