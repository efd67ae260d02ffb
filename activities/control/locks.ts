import { ApplicationFailure } from '@temporalio/activity';
import type { ControlParts } from './parts';

export interface LockHolder {
  workflowId: string;
  runId: string;
  type: string;
  /** Tells this holding of the lock from a later one. */
  lockRunId: string;
}

export const lockActivities = ({ operations }: ControlParts) =>
  ({
    async findLockHolder({ lock }: { lock: string }): Promise<LockHolder | undefined> {
      const held = await operations.running(lock);
      if (!held) return undefined;
      // A workflow that somebody started under the lock's own id is its own holder.
      const holder = held.parentExecution ?? held;
      const type = typeof held.memo?.holderType === 'string' ? held.memo.holderType : held.type;
      return {
        workflowId: holder.workflowId ?? lock,
        runId: holder.runId ?? '',
        type,
        lockRunId: held.runId,
      };
    },

    /** Fails while the lock is held, so that Temporal's retries do the waiting and add no history. */
    async awaitRelease({ lock, lockRunId }: { lock: string; lockRunId: string }): Promise<void> {
      if ((await operations.running(lock))?.runId !== lockRunId) return;
      throw ApplicationFailure.create({
        type: 'Locked',
        message: `${lock} is still held`,
        category: 'BENIGN',
      });
    },
  }) as const;
