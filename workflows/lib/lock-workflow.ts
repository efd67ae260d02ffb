import { condition, defineSignal, setHandler } from '@temporalio/workflow';

export const release = defineSignal('release');

/** Temporal lets one workflow at a time have an id. This one has a subject's id, on behalf of its parent. */
export async function lock(): Promise<void> {
  let released = false;
  setHandler(release, () => {
    released = true;
  });
  await condition(() => released);
}
