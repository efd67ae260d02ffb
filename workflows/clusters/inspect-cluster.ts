import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { hostReport, type HostReport } from '../../model/sites/engine';
import type { NodeName } from '../../model/values/names';
import { operation } from '../lib/operation';
import { asNode, callSite, checked } from '../lib/site-calls';
import { Cluster, queryAll, STATUS_QUERY } from './steps/cluster';

/** Asks every node for its status. It changes nothing, so it takes no lock and waits for no node. */
export const inspectCluster = operation(CLUSTER_OPERATIONS.inspectCluster, async ({ name }, run) => {
  const { members } = (await Cluster.read(run, name)).record;
  const question = (node: NodeName): Promise<HostReport> =>
    callSite(asNode(node), 'Describe the host', STATUS_QUERY, (site) =>
      checked(hostReport, site.describeHost()),
    );
  return [
    ...(await queryAll(
      run,
      'Ask every node',
      members.map((each) => each.name),
      question,
    )),
  ];
});
