import { CancellationScope } from '@temporalio/workflow';
import { DRIVERS } from '../../model/clusters/drivers';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { quorateManagerOf } from '../../model/clusters/quorum';
import { BeachheadError } from '../../model/errors';
import type { ResultOf } from '../../model/operations/table';
import { hasFailureCode, reasonOf } from '../lib/failures';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { Cluster } from './steps/cluster';
import { dismiss } from './steps/leaving';

/** Forgets a cluster, its root and its backups. The cluster itself goes on running, unless it is to be destroyed. */
export const removeCluster = operation(CLUSTER_OPERATIONS.removeCluster, async ({ name, destroy }, run) => {
  return holding(run, { kind: 'cluster', name }, 'evict', async () => {
    const cluster = await Cluster.read(run, name).catch((error: unknown) => {
      if (!hasFailureCode(error, 'Corrupt')) throw error;
    });
    if (!cluster) return removeDamaged(run, name, destroy);
    return CancellationScope.nonCancellable(async () => {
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
    });
  });
});

/** Without the record, nothing says which cluster a host should leave, so its nodes only give up their roles. */
async function removeDamaged(
  run: Runbook,
  name: string,
  destroy: boolean,
): Promise<ResultOf<'removeCluster'>> {
  if (destroy)
    throw new BeachheadError(
      'Conflict',
      `The record of ${name} is damaged, so its nodes cannot be told what to leave. Restore it with ` +
        `"beachhead server restore FILE --only clusters/${name}", or remove it without --destroy.`,
    );
  await run.onServer('Dismiss the nodes that report as its members', (server) =>
    server.dismissReportedMembers({ name }),
  );
  await run.onServer('Delete its record, root and backups', (server) => server.deleteCluster({ name }));
  const warning =
    'Its record was damaged. Each node gives up its role at its next check-in. ' +
    'If it is a swarm, run "docker service rm beachhead-node" on a manager.';
  return { name, state: 'removed', warnings: [warning] };
}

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
