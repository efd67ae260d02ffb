import { CancellationScope } from '@temporalio/workflow';
import { cleanUpReport } from '../../../model/sites/engine';
import type { NodeName } from '../../../model/values/names';
import { reasonOf } from '../../lib/failures';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';
import { asNode, checked } from '../../lib/site-calls';

/**
 * Runs `admit`, which binds the name to a host, waits for that host's worker, and records how the join ended. Gives
 * what earlier joins had left on the host.
 */
export async function completeJoin(
  run: Runbook,
  name: NodeName,
  invitation: string,
  admit: () => Promise<void>,
): Promise<string[]> {
  try {
    await admit();
    const { removed } = await run.onSite(
      asNode(name),
      'Clear what earlier joins left',
      'open-ended',
      async (site, { endAs }) => {
        const report = await checked(cleanUpReport, site.clearLeftovers({}));
        if (report.removed.length === 0) endAs('skipped', 'there is nothing');
        return report;
      },
    );
    await run.onServer('Record the node as ready', (server) => server.closeJoin({ name, invitation }));
    return removed;
  } catch (error) {
    const failure = reasonOf(error);
    await CancellationScope.nonCancellable(() =>
      serverSteps('Record the failure').closeJoin({ name, invitation, failure }),
    );
    throw error;
  }
}
