import { uuid4 } from '@temporalio/workflow';
import { checkChange, unsettled, type ClusterRecord } from '../model/cluster/record';
import { clusterChange } from '../model/cluster/requests';
import type { ClusterResult } from '../model/cluster/views';
import { parseInput } from '../model/parse';
import { Cluster } from './lib/cluster';
import { Runbook } from './lib/runbook';
import { settleEach } from './lib/settling';

/** Changes a cluster's configuration or its root. A node that is offline catches up when it is back. */
export async function updateCluster(input: unknown): Promise<ClusterResult> {
  const { name, configuration, newRoot } = parseInput(clusterChange, input);
  const run = new Runbook(`Change ${name}`, {});

  const { members } = await Cluster.holding(run, name, 'wait', async (cluster) => {
    const { record } = cluster;
    checkChange(record, configuration, newRoot);
    // The record goes first. Cut short after it, this leaves managers that prove the old root again, and none that are listed wrongly.
    const members = record.members.map((each) => ({
      ...unsettled(each),
      rootReplica: each.rootReplica && !newRoot,
    }));
    await reconfigure(cluster, { ...record, members, configuration: configuration ?? record.configuration });
    if (newRoot)
      await run.onServer('Make a new root CA', (server) => server.makeClusterRoot({ name, id: uuid4() }));
    return cluster.record;
  });
  return {
    name,
    warnings: await settleEach(
      run,
      name,
      members.map((each) => each.name),
      1,
    ),
  };
}

export async function reconfigure(cluster: Cluster, record: ClusterRecord): Promise<void> {
  const { name, configuration } = record;
  await cluster.save("Write the cluster's record", record);
  await cluster.run.onServer('Schedule its backups', (server) =>
    server.scheduleBackups({ name, every: configuration.backup.every }),
  );
}
