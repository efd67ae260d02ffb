import { CancellationScope } from '@temporalio/workflow';
import { DRIVERS } from '../../model/clusters/drivers';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { quorateManagerOf } from '../../model/clusters/quorum';
import { BeachheadError } from '../../model/errors';
import { reasonOf } from '../lib/failures';
import { operation } from '../lib/operation';
import { Cluster } from './steps/cluster';
import { dismiss } from './steps/leaving';

/** Forgets a cluster, its root and its backups. The cluster itself goes on running, unless it is to be destroyed. */
export const removeCluster = operation(CLUSTER_OPERATIONS.removeCluster, async ({ name, destroy }, run) => {
  return Cluster.holding(run, name, 'evict', (cluster) =>
    CancellationScope.nonCancellable(async () => {
      const { members, id } = cluster.record;
      const warnings =
        destroy || id === undefined || !DRIVERS[cluster.record.driver].enrolsUnmanagedNodes
          ? []
          : await stopKeepingWorkers(cluster);
      const heard = await Promise.all(members.map((member) => dismiss(cluster, member, destroy)));
      await run.onServer('Delete its record, root and backups', (server) => server.deleteCluster({ name }));

      const away = members.filter((_, index) => !heard[index]).map((each) => each.name);
      if (away.length > 0)
        warnings.push(`No answer came from ${away.join(', ')}. Each cleans up by itself when it is back.`);
      return { name, state: 'removed' as const, warnings };
    }),
  );
});

async function stopKeepingWorkers(cluster: Cluster): Promise<string[]> {
  try {
    const manager = quorateManagerOf(cluster.record, await cluster.observe())?.name;
    if (manager === undefined) throw new BeachheadError('Unavailable', 'No manager has quorum.');
    await cluster.on(manager, 'Remove the service that keeps workers', (site) => site.stopKeepingWorkers());
    return [];
  } catch (error) {
    return [`${reasonOf(error)} Remove our service from the swarm with "docker service rm beachhead-node".`];
  }
}
