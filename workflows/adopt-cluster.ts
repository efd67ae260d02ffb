import { uuid4 } from '@temporalio/workflow';
import { adoptable, imageAdvice, type Adoptable } from '../model/cluster/adoption';
import { isWelcomable, strangersAmong, welcomesFor } from '../model/cluster/chores';
import { checkFitsDriver, clusterConfiguration } from '../model/cluster/configuration';
import { newCluster } from '../model/cluster/record';
import { adoptionRequest, type AdoptionRequest } from '../model/cluster/requests';
import { memberReport } from '../model/cluster/site';
import { describeStranger, type ClusterResult } from '../model/cluster/views';
import { BeachheadError, invalid } from '../model/errors';
import type { NodeName } from '../model/names';
import { parseInput } from '../model/parse';
import { establish } from './create-cluster';
import { Cluster } from './lib/cluster';
import { startDetached } from './lib/detached';
import { holding } from './lib/lock';
import { Runbook } from './lib/runbook';
import { serverSteps } from './lib/server-calls';
import { enrol, settle } from './lib/settling';
import { asNode, callSite, checked, IF_ONLINE } from './lib/site-calls';
import { reconfigure } from './update-cluster';
import { welcomeMember } from './welcome-member';

/** Takes over a swarm that exists, through one of its managers that has joined the fleet. */
export async function adoptCluster(
  input: unknown,
): Promise<ClusterResult & { id: string; joining: string[]; image?: string }> {
  const request = parseInput(adoptionRequest, input);
  const { name } = request;
  const run = new Runbook(`Adopt ${name}`, { node: request.node });

  const { node, swarm } = await holding(run, { kind: 'cluster', name }, 'wait', () => takeOver(run, request));
  await settle(run, name, node);

  const { record } = await Cluster.read(run, name);
  const strangers = strangersAmong(record, swarm.peers);
  for (const chore of welcomesFor(record, swarm.peers))
    await startDetached(welcomeMember, chore.input, { workflowId: chore.id });
  const image = await serverSteps('Find the worker image').workerImage();
  return {
    name,
    id: swarm.id,
    image: image?.reference,
    joining: strangers.filter(isWelcomable).map(({ hostname }) => hostname),
    warnings: [
      imageAdvice(image),
      ...strangers.filter((each) => !isWelcomable(each)).map((each) => describeStranger(record, each)),
    ],
  };
}

async function takeOver(
  run: Runbook,
  { name, node: given, configuration }: AdoptionRequest,
): Promise<{ node: NodeName; swarm: Adoptable }> {
  const before = await serverSteps(`Look for ${name}`).findCluster({ name });
  const node = given ?? before?.initNode;
  if (node === undefined)
    throw invalid('node: is required; name a manager of the swarm that has joined the fleet');
  const other = await run.onServer(`Read the record of ${node}`, (server) =>
    server.requireNode({ name: node }),
  );
  if (other !== undefined && other !== name)
    throw new BeachheadError('Conflict', `${node} is in the cluster ${other} already.`);

  const label = `Look at the swarm of ${node}`;
  const report = await run.step(label, () =>
    callSite(asNode(node), label, IF_ONLINE, (site) =>
      checked(memberReport, site.observeCluster({ driver: 'swarm' })),
    ),
  );
  const swarm = adoptable(node, report, before);
  await serverSteps('Check that it is no other cluster').checkUnclaimed({ name, id: swarm.id });

  const blank = newCluster({
    name,
    incarnation: uuid4(),
    driver: 'swarm',
    initNode: node,
    configuration: clusterConfiguration.parse({}),
  });
  const base = before ?? blank;
  const record = {
    ...base,
    ...(base.id === undefined && { id: swarm.id, adopted: true, generation: swarm.generation }),
    configuration: configuration ?? base.configuration,
  };
  checkFitsDriver('swarm', node, record.configuration);
  const cluster = new Cluster(run, before ?? record);
  if (before) await reconfigure(cluster, record);
  else await establish(run, record);
  await enrol(cluster, node, { role: 'manager' });
  return { node, swarm };
}
