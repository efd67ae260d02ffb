import { overtakenBy } from '../model/cluster/chores';
import { recovered } from '../model/cluster/recovery';
import { memberRequest } from '../model/cluster/requests';
import type { ClusterResult } from '../model/cluster/views';
import { parseInput } from '../model/parse';
import { Cluster } from './lib/cluster';
import { Runbook } from './lib/runbook';

/** A check-in starts this when a cluster has had a recovery that a store, restored from a backup, knows nothing of. */
export async function catchUpGeneration(input: unknown): Promise<ClusterResult> {
  const { name, node } = parseInput(memberRequest, input);
  const run = new Runbook(`Learn the generation of ${name}`, { node });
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
}
