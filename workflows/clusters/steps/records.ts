import { CancellationScope } from '@temporalio/workflow';
import type { ClusterRecord } from '../../../model/clusters/record';
import type { Runbook } from '../../lib/runbook';
import type { Cluster } from './cluster';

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

export async function reconfigure(cluster: Cluster, record: ClusterRecord): Promise<void> {
  const { name, configuration } = record;
  await cluster.save("Write the cluster's record", record);
  await cluster.run.onServer('Schedule its backups', (server) =>
    server.scheduleBackups({ name, every: configuration.backup.every }),
  );
}
