import { CancellationScope } from '@temporalio/workflow';
import { NODE_OPERATIONS } from '../../model/nodes/operations';
import { reasonOf, withoutStep } from '../lib/failures';
import { operation } from '../lib/operation';
import { serverSteps, SLOW_POLLING } from '../lib/server-calls';
import { asNode } from '../lib/site-calls';

/**
 * One node's turn at a command. The node's step may be repeated, since the gateway gives out the command line only once.
 * What the step returns is not used: the outcome is read from the store.
 */
export const runOnNode = operation(NODE_OPERATIONS.runOnNode, async (turn, run) => {
  const waits = new CancellationScope();
  const reason = await waits
    .run(() =>
      Promise.race([
        run.onSite(asNode(turn.node), 'Run the command', 'open-ended', async (site): Promise<undefined> => {
          await site.runCommand(turn);
        }),
        serverSteps('Watch the deadline and the access', SLOW_POLLING).awaitTurnEnd(turn),
      ]),
    )
    .catch((error: unknown) => reasonOf(withoutStep(error)).slice(0, 500));
  const wasCancelled = CancellationScope.current().consideredCancelled;
  waits.cancel();
  const outcome = await CancellationScope.nonCancellable(() =>
    run.onServer('Read the outcome', (server) => server.closeTurn({ ...turn, reason })),
  );
  if (wasCancelled) await CancellationScope.current().cancelRequested;
  return outcome;
});
