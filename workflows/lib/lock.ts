import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  CancellationScope,
  getExternalWorkflowHandle,
  startChild,
  workflowInfo,
  type ChildWorkflowHandle,
} from '@temporalio/workflow';
import { idOf, type Lockable } from '../../model/values/names';
import { childId } from './children';
import { lock, release } from './lock-workflow';
import type { Runbook } from './runbook';
import { POLLING, serverSteps, summaryOf } from './server-calls';

/** These holders are never evicted. A removal does not wait for sites, so it releases its lock soon. */
const REMOVALS = ['removeNode', 'removeProxy', 'removeCluster'];

/** Runs `body` as the only workflow that changes the subject. `evict` cancels the holder instead of waiting. */
export async function holding<Value>(
  run: Runbook,
  subject: Lockable,
  whenBusy: 'wait' | 'evict',
  body: () => Promise<Value>,
): Promise<Value> {
  const id = childId(idOf(subject));
  // This workflow was started by hand under the lock's own id, so it is the lock, and would otherwise wait for itself.
  if (workflowInfo().workflowId === id) return body();

  let held = await tryLock(id);
  while (!held) {
    await awaitHolder(run, id, whenBusy);
    held = await tryLock(id);
  }
  return releasing(held, body);
}

/** Runs `body` under the lock if the lock is free. For sweeps, which skip a busy subject and try it next time. */
export async function unlessBusy<Value>(
  subject: Lockable,
  body: () => Promise<Value>,
): Promise<Value | 'busy'> {
  const held = await tryLock(childId(idOf(subject)));
  return held ? releasing(held, body) : 'busy';
}

async function releasing<Value>(
  held: ChildWorkflowHandle<typeof lock>,
  body: () => Promise<Value>,
): Promise<Value> {
  try {
    return await body();
  } finally {
    await unlock(held);
  }
}

async function tryLock(id: string): Promise<ChildWorkflowHandle<typeof lock> | undefined> {
  const { workflowId, workflowType } = workflowInfo();
  try {
    // A cancelled holder keeps its lock while it compensates. A terminated one loses it by the close policy.
    return await CancellationScope.nonCancellable(() =>
      startChild(lock, {
        workflowId: id,
        parentClosePolicy: 'TERMINATE',
        staticSummary: summaryOf(`Held by ${workflowId}`),
        memo: { holderType: workflowType },
      }),
    );
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
    throw error;
  }
}

async function awaitHolder(run: Runbook, id: string, whenBusy: 'wait' | 'evict'): Promise<void> {
  const holder = await serverSteps(`Find who holds ${id}`).findLockHolder({ lock: id });
  if (!holder) return;
  const evicting = whenBusy === 'evict' && !REMOVALS.includes(holder.type);
  const label = `${evicting ? 'Cancel' : 'Wait for'} ${holder.workflowId}, which holds ${id}`;
  await run.step(label, async ({ waitFor }) => {
    // It may have ended by itself a moment ago.
    if (evicting)
      await getExternalWorkflowHandle(holder.workflowId, holder.runId)
        .cancel()
        .catch(() => undefined);
    await waitFor(
      { kind: 'lock', name: id, operation: holder.workflowId },
      () => serverSteps(label, POLLING).awaitRelease({ lock: id, lockRunId: holder.lockRunId }),
      'waiting for it to end',
    );
  });
}

function unlock(held: ChildWorkflowHandle<typeof lock>): Promise<void> {
  return CancellationScope.nonCancellable(async () => {
    // An operator may have broken the lock by terminating it.
    await held.signal(release).catch(() => undefined);
    await held.result().catch(() => undefined);
  });
}
