import { condition, defineSignal, setHandler } from '@temporalio/workflow';

export const release = defineSignal('release');

/**
 * A lock is a child workflow whose id names the locked subject, since Temporal lets only one workflow with a given id
 * run at a time. Its parent is the holder.
 */
export async function lock(): Promise<void> {
  let released = false;
  setHandler(release, () => {
    released = true;
  });
  await condition(() => released);
}
