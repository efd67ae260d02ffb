import { uuid4 } from '@temporalio/workflow';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { checkChange, markedForReconciling } from '../../model/clusters/record';
import { operation } from '../lib/operation';
import { Cluster } from './steps/cluster';
import { reconcileEach } from './steps/reconcile';
import { reconfigure } from './steps/records';

/** Changes a cluster's configuration or its root. A node that is offline catches up when it is back. */
export const updateCluster = operation(
  CLUSTER_OPERATIONS.updateCluster,
  async ({ name, configuration, newRoot }, run) => {
    const { members } = await Cluster.holding(run, name, 'wait', async (cluster) => {
      const { record } = cluster;
      checkChange(record, configuration, newRoot);
      // Write the record before replacing the root. If the workflow stops in between, managers merely prove the old
      // root again. In the other order, the record would list managers as holding a root that they lack.
      const members = record.members.map((each) => ({
        ...markedForReconciling(each),
        rootReplica: each.rootReplica && !newRoot,
      }));
      await reconfigure(cluster, {
        ...record,
        members,
        configuration: configuration ?? record.configuration,
      });
      if (newRoot)
        await run.onServer('Make a new root CA', (server) => server.makeClusterRoot({ name, id: uuid4() }));
      return cluster.record;
    });
    return {
      name,
      warnings: await reconcileEach(
        run,
        name,
        members.map((each) => each.name),
        1,
      ),
    };
  },
);
