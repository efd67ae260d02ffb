import { ScheduleAlreadyRunning, ScheduleNotFoundError, type Client } from '@temporalio/client';
import { CONTROL_QUEUE } from '../../model/names';
import { SECOND } from '../../model/quantities';

export interface Recurrence {
  every: number;
  input: object;
}

/** Makes the Schedule that is named after a workflow type say what the settings do. One that is paused stays so. */
export async function keepSchedule(
  client: Client,
  workflowType: string,
  wanted: Recurrence | undefined,
): Promise<void> {
  const handle = client.schedule.getHandle(workflowType);
  if (!wanted) {
    await handle.delete().catch((error: unknown) => {
      if (!(error instanceof ScheduleNotFoundError)) throw error;
    });
    return;
  }

  const terms = {
    spec: { intervals: [{ every: wanted.every }] },
    action: {
      type: 'startWorkflow' as const,
      workflowType,
      workflowId: workflowType,
      taskQueue: CONTROL_QUEUE,
      args: [wanted.input],
    },
    // A run that is due while one goes on is skipped. After an outage, one run makes up for all that were missed.
    policies: { overlap: 'SKIP' as const, catchupWindow: Math.max(wanted.every, 10 * SECOND) },
  };
  try {
    await client.schedule.create({ scheduleId: workflowType, ...terms });
  } catch (error) {
    if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    await handle.update(({ state }) => ({ ...terms, state }));
  }
}
