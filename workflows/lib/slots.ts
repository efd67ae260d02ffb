import { CancellationScope, uuid4 } from '@temporalio/workflow';
import { serverSteps } from './server-calls';

/** Gives `use` a slot of its own, which it must grant or share, and withdraws that afterwards. */
export async function withSlot<Value>(use: (slot: string) => Promise<Value>): Promise<Value> {
  const slot = uuid4();
  try {
    return await use(slot);
  } finally {
    await CancellationScope.nonCancellable(() => serverSteps('Withdraw the slot').withdrawSlot({ slot }));
  }
}
