import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { overtakenBy } from '../../model/clusters/reconcile-tasks';
import { recovered } from '../../model/clusters/recovery';
import { operation } from '../lib/operation';
import { Cluster } from './steps/cluster';

/**
 * Records a recovery that the store does not know of, because the store was restored from an earlier backup. A
 * manager's check-in starts this workflow.
 */
export const catchUpGeneration = operation(
  CLUSTER_OPERATIONS.catchUpGeneration,
  async ({ name, node }, run) => {
    return Cluster.holding(run, name, 'wait', async (cluster) => {
      const { record } = cluster;
      const found = overtakenBy(record, cluster.member(node), (await cluster.observe(node)).get(node));
      if (found)
        await cluster.save(
          `Record generation ${found.generation}, as ${node} has it`,
          recovered({ ...record, generation: found.generation }, node, found.id, undefined),
        );
      return { name, warnings: [] };
    });
  },
);
