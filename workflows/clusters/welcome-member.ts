import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { quorateManagerOf } from '../../model/clusters/quorum';
import { namesFor, unmanagedAmong } from '../../model/clusters/reconcile-tasks';
import { identified } from '../../model/clusters/record';
import { memberReport, type Peer } from '../../model/clusters/reports';
import { BeachheadError } from '../../model/errors';
import type { NodeName } from '../../model/values/names';
import { operation } from '../lib/operation';
import { serverSteps } from '../lib/server-calls';
import { asNode, callSite, checked, IF_ONLINE } from '../lib/site-calls';
import { runBootstrapTask } from './steps/bootstrap-task';
import { Cluster } from './steps/cluster';
import { enrol, reconcile } from './steps/reconcile';

/** Auto-enrols an unmanaged node: a host that somebody joined to a swarm by hand. A manager's check-in starts it. */
export const welcomeMember = operation(CLUSTER_OPERATIONS.welcomeMember, async ({ name, id }, run) => {
  const findUnmanaged = async (cluster: Cluster): Promise<Peer | undefined> =>
    unmanagedAmong(
      cluster.record,
      quorateManagerOf(cluster.record, await cluster.observe())?.peers ?? [],
    ).find((each) => each.id === id);

  // A node that Beachhead is joining looks unmanaged until its id is recorded. That join holds the lock, so check under
  // the lock.
  if (!(await Cluster.holding(run, name, 'wait', findUnmanaged))) return undefined;
  const known = await recognise(await Cluster.read(run, name), id);

  const node = await Cluster.holding(run, name, 'wait', async (cluster) => {
    const peer = await findUnmanaged(cluster);
    if (!peer) return undefined;
    const chosen =
      known ?? (await serverSteps('Choose a name').firstFreeName({ names: namesFor(name, peer) }));
    await enrol(cluster, chosen, { role: peer.role });
    await cluster.save(`Record the id of ${chosen}`, identified(cluster.record, chosen, id, peer.address));
    return chosen;
  });
  if (node === undefined) return undefined;

  run.concerns({ node });
  if (known !== undefined) await reconcile(run, name, node);
  else {
    const request = { name: node, cluster: name, swarmNode: id };
    await run.child(`Join ${node}`, 'join', request);
  }
  return { name, node, warnings: [] };
});

/**
 * Returns the host's node name if it is in the fleet already. The manager reports the host's identity, and that node
 * must confirm it, because either one alone could lie.
 */
async function recognise(cluster: Cluster, id: string): Promise<NodeName | undefined> {
  const { identity } = await cluster.run.step('Ask the host who it is', () => runBootstrapTask(cluster, id));
  if (
    !identity ||
    (await serverSteps('Look for its record').incarnationOf({ node: identity.name })) !== identity.incarnation
  )
    return undefined;

  const label = `Ask ${identity.name} whether it is that host`;
  const { driver, id: clusterId } = cluster.record;
  const { held } = await cluster.run.step(label, () =>
    callSite(asNode(identity.name), label, IF_ONLINE, (site) =>
      checked(memberReport, site.observeCluster({ driver })),
    ),
  );
  if (held?.id === id && held.clusterId === clusterId) return identity.name;
  throw new BeachheadError(
    'Rejected',
    `The swarm's node ${id} has the identity of ${identity.name}, which is another host. Run "beachhead uninstall" on the copy.`,
  );
}
