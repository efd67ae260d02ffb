import { clusterRequest } from '../model/cluster/requests';
import type { NodeName } from '../model/names';
import { hostReport, type HostReport } from '../model/site';
import { ask, AT_A_GLANCE, canvass, Cluster } from './lib/cluster';
import { accept, checked } from './lib/failures';
import { Runbook } from './lib/runbook';

/** Asks every node for its status. It changes nothing, so it takes no lock and waits for no node. */
export async function inspectCluster(input: unknown): Promise<[node: string, status: HostReport][]> {
  const { name } = accept(clusterRequest, input);
  const run = new Runbook(`Inspect ${name}`, {});
  const { members } = (await Cluster.read(run, name)).record;
  const question = (node: NodeName): Promise<HostReport> =>
    ask(node, 'Describe the host', AT_A_GLANCE, (site) => checked(hostReport, site.describeHost()));
  return [
    ...(await canvass(
      run,
      'Ask every node',
      members.map((each) => each.name),
      question,
    )),
  ];
}
