import { notYet } from '../../adapters/temporal/worker-runtime';
import { describeWait } from '../../model/operations/waits';
import type { Services } from '../../services/services';

export interface LockHolder {
  workflowId: string;
  runId: string;
  type: string;
  /** The run id of the lock workflow, which distinguishes this acquisition of the lock from a later one. */
  lockRunId: string;
}

export const lockActivities = ({ operations }: Services) =>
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

    async awaitRelease({ lock, lockRunId }: { lock: string; lockRunId: string }): Promise<void> {
      if ((await operations.running(lock))?.runId === lockRunId) throw notYet(`${lock} is still held`);
    },

    /**
     * Returns undefined if the operation has ended, or what it is waiting for. Fails, to be retried, while it works.
     */
    async followOperation({ id }: { id: string }): Promise<string | undefined> {
      const progress = await operations.progressOf(id);
      if (progress === 'working') throw notYet(`${id} is still working`);
      return progress === 'ended' ? undefined : `waiting for ${describeWait(progress)}`;
    },
  }) as const;
