import { uuid4 } from '@temporalio/workflow';
import { adoptable, imageAdvice, type Adoptable } from '../../model/clusters/adoption';
import { checkFitsDriver, clusterConfiguration } from '../../model/clusters/configuration';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { autoEnrolmentsFor, canAutoEnrol, unmanagedAmong } from '../../model/clusters/reconcile-tasks';
import { newCluster } from '../../model/clusters/record';
import { memberReport } from '../../model/clusters/reports';
import type { AdoptionRequest } from '../../model/clusters/requests';
import { describeUnmanaged } from '../../model/clusters/views';
import { BeachheadError, invalid } from '../../model/errors';
import type { NodeName } from '../../model/values/names';
import { startDetached } from '../lib/children';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { serverSteps } from '../lib/server-calls';
import { asNode, callSite, checked, IF_ONLINE } from '../lib/site-calls';
import { Cluster } from './steps/cluster';
import { enrol, reconcile } from './steps/reconcile';
import { establish, reconfigure } from './steps/records';

/** Takes over a swarm that exists, through one of its managers that has joined the fleet. */
export const adoptCluster = operation(CLUSTER_OPERATIONS.adoptCluster, async (request, run) => {
  const { name } = request;

  const { node, swarm } = await holding(run, { kind: 'cluster', name }, 'wait', () => takeOver(run, request));
  await reconcile(run, name, node);

  const { record } = await Cluster.read(run, name);
  const unmanaged = unmanagedAmong(record, swarm.peers);
  for (const task of autoEnrolmentsFor(record, swarm.peers))
    await startDetached(task.type, task.input, { workflowId: task.id });
  const image = await serverSteps('Find the worker image').workerImage();
  return {
    name,
    id: swarm.id,
    image: image?.reference,
    joining: unmanaged.filter(canAutoEnrol).map(({ hostname }) => hostname),
    warnings: [
      imageAdvice(image),
      ...unmanaged.filter((each) => !canAutoEnrol(each)).map((each) => describeUnmanaged(record, each)),
    ],
  };
});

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
