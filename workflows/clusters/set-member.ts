import { adviceOnSize, checkRoleChange } from '../../model/clusters/entry';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { memberOf } from '../../model/clusters/record';
import { operation } from '../lib/operation';
import { Cluster } from './steps/cluster';
import { enrol, reconcile } from './steps/reconcile';

/** Puts a node that has joined the fleet in a cluster, or changes its role or its settings there. */
export const setMember = operation(CLUSTER_OPERATIONS.setMember, async ({ name, node, ...settings }, run) => {
  await run.onServer(`Read the record of ${node}`, (server) => server.requireNode({ name: node }));

  await Cluster.holding(run, name, 'wait', async (cluster) => {
    const before = memberOf(cluster.record, node);
    if (before?.id !== undefined && settings.role !== undefined && settings.role !== before.role)
      checkRoleChange(cluster.record, before, await cluster.observe(node));
    await enrol(cluster, node, settings);
  });
  await reconcile(run, name, node);

  const { record } = await Cluster.read(run, name);
  return { name, node, role: memberOf(record, node)?.role, warnings: adviceOnSize(record) };
});
