import { CancellationScope, uuid4 } from '@temporalio/workflow';
import { serverSteps } from './server-calls';

/**
 * Gives `use` the id of a new slot, a place in the store for one sealed transfer, and deletes the slot afterwards.
 * `use` must grant the slot for an upload, or share something in it.
 */
export async function withSlot<Value>(use: (slot: string) => Promise<Value>): Promise<Value> {
  const slot = uuid4();
  try {
    return await use(slot);
  } finally {
    await CancellationScope.nonCancellable(() => serverSteps('Withdraw the slot').withdrawSlot({ slot }));
  }
}
