import { CancellationScope, uuid4 } from '@temporalio/workflow';
import { checkFitsDriver } from '../model/cluster/configuration';
import { isAsCreated, newCluster, type ClusterRecord } from '../model/cluster/record';
import { creationRequest } from '../model/cluster/requests';
import type { ClusterResult } from '../model/cluster/views';
import { BeachheadError } from '../model/errors';
import { parseInput } from '../model/parse';
import { holding } from './lib/lock';
import { Runbook } from './lib/runbook';
import { serverSteps } from './lib/server-calls';

/** Makes the record and the root. The cluster itself starts when its init node joins it. */
export async function createCluster(input: unknown): Promise<ClusterResult & { initNode: string }> {
  const request = parseInput(creationRequest, input);
  const { name, initNode } = request;
  checkFitsDriver(request.driver, initNode, request.configuration);
  const run = new Runbook(`Create ${name}`, {});
  await holding(run, { kind: 'cluster', name }, 'wait', async () => {
    const wanted = newCluster({ ...request, incarnation: uuid4() });
    const found = await serverSteps(`Look for ${name}`).findCluster({ name });
    if (found && !isAsCreated(found, wanted))
      throw new BeachheadError(
        'Conflict',
        `The cluster ${name} exists, with other settings. Change it with "beachhead cluster set".`,
      );
    if (!found) await establish(run, wanted);
  });
  return { name, initNode, warnings: [] };
}

export function establish(run: Runbook, record: ClusterRecord): Promise<void> {
  const { name, incarnation, configuration } = record;
  return CancellationScope.nonCancellable(async () => {
    await run.onServer("Make the cluster's root CA", (server) =>
      server.makeClusterRoot({ name, id: incarnation }),
    );
    await run.onServer("Write the cluster's record", (server) => server.saveCluster(record));
    await run.onServer('Schedule its backups', (server) =>
      server.scheduleBackups({ name, every: configuration.backup.every }),
    );
  });
}
