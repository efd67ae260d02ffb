import { CancellationScope, continueAsNew, isCancellation } from '@temporalio/workflow';
import { Semaphore } from 'async-mutex';
import type { Change, EntryResult } from '../../model/fleet/file/changes';
import { FLEET_OPERATIONS } from '../../model/fleet/operations';
import type { OperationType } from '../../model/operations/table';
import { countOf } from '../../model/values/text';
import { delegate } from '../lib/delegation';
import { reasonOf, withoutStep } from '../lib/failures';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { serverSteps } from '../lib/server-calls';

const CHANGES_IN_A_RUN = 200;
const VERBS = { add: 'Add', change: 'Change', remove: 'Remove' };

/**
 * Applies a plan, each change as an operation of its own. After a failure the other changes go on, but removals are
 * skipped.
 */
export const applyFleet = operation(
  FLEET_OPERATIONS.applyFleet,
  async ({ plan, concurrency, results }, run) => {
    const readNext = (): Promise<{ total: number; changes: Change[] }> =>
      serverSteps('Read the plan').readPlan({ plan, from: results.length });
    const dropPlan = (): Promise<void> =>
      CancellationScope.nonCancellable(() => serverSteps('Drop the plan').dropPlan({ plan }));

    const first = await readNext();
    let { changes } = first;
    run.begin(`Apply ${countOf(first.total, 'change')}`);
    const turns = new Semaphore(concurrency);
    const enough = results.length + CHANGES_IN_A_RUN;
    try {
      for (; changes.length > 0 && results.length < enough; { changes } = await readNext()) {
        // Skip removals after a failure: the failed entry may have been meant to replace what would be removed.
        const skipRemovals = results.some(({ action, state }) => action !== 'remove' && state === 'failed');
        results.push(
          ...(await Promise.all(
            changes.map((change) => turns.runExclusive(() => make(run, change, skipRemovals))),
          )),
        );
      }
    } catch (error) {
      await dropPlan();
      throw error;
    }
    if (changes.length > 0) return continueAsNew({ plan, concurrency, results });
    await dropPlan();
    return { entries: results, warnings: [] };
  },
);

async function make(
  run: Runbook,
  { kind, name, action, settings, workflow }: Change,
  skipRemovals: boolean,
): Promise<EntryResult> {
  const about = { kind, name, action };
  const label = `${VERBS[action]} the ${kind} ${name}`;
  if (skipRemovals && action === 'remove')
    return { ...about, state: 'failed', reason: 'It was left, since other entries failed.' };
  let operation: string | undefined;
  try {
    return await run.step(label, async ({ endAs }) => {
      const made =
        workflow && (await delegate(workflow.type as OperationType, workflow.input as never, label));
      operation = made?.operation;
      if (made?.state === 'failed') throw new Error(made.reason);
      if (settings) await serverSteps(`Set ${name}`).changeNode({ name, ...settings });
      if (made?.state === 'waiting') endAs('deferred', made.reason);
      return { ...about, state: made?.state ?? 'done', reason: made?.reason?.slice(0, 150), operation };
    });
  } catch (error) {
    if (isCancellation(error)) throw error;
    return {
      ...about,
      state: 'failed',
      reason: reasonOf(withoutStep(error)).slice(0, 250),
      operation,
    };
  }
}
