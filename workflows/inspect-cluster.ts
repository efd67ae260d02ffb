import { clusterRequest } from '../model/cluster/requests';
import type { NodeName } from '../model/names';
import { parseInput } from '../model/parse';
import { hostReport, type HostReport } from '../model/site';
import { canvass, Cluster, STATUS_QUERY } from './lib/cluster';
import { Runbook } from './lib/runbook';
import { asNode, callSite, checked } from './lib/site-calls';

/** Asks every node for its status. It changes nothing, so it takes no lock and waits for no node. */
export async function inspectCluster(input: unknown): Promise<[node: string, status: HostReport][]> {
  const { name } = parseInput(clusterRequest, input);
  const run = new Runbook(`Inspect ${name}`, {});
  const { members } = (await Cluster.read(run, name)).record;
  const question = (node: NodeName): Promise<HostReport> =>
    callSite(asNode(node), 'Describe the host', STATUS_QUERY, (site) =>
      checked(hostReport, site.describeHost()),
    );
  return [
    ...(await canvass(
      run,
      'Ask every node',
      members.map((each) => each.name),
      question,
    )),
  ];
}
