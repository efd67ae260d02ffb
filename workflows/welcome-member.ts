import { namesFor, strangersAmong } from '../model/cluster/chores';
import { spokesmanOf } from '../model/cluster/quorum';
import { identified } from '../model/cluster/record';
import { welcomeRequest } from '../model/cluster/requests';
import { memberReport, type Peer } from '../model/cluster/site';
import type { MemberResult } from '../model/cluster/views';
import { BeachheadError } from '../model/errors';
import type { NodeName } from '../model/names';
import { parseInput } from '../model/parse';
import { Cluster } from './lib/cluster';
import { sendEnvoy } from './lib/envoy';
import { Runbook } from './lib/runbook';
import { serverSteps } from './lib/server-calls';
import { enrol, settle } from './lib/settling';
import { asNode, callSite, checked, IF_ONLINE } from './lib/site-calls';

/** Makes a node of a host that somebody joined to a swarm by hand. A manager's check-in starts it. */
export async function welcomeMember(input: unknown): Promise<MemberResult | undefined> {
  const { name, id } = parseInput(welcomeRequest, input);
  const run = new Runbook(`Welcome ${id} to ${name}`, {});
  const findStranger = async (cluster: Cluster): Promise<Peer | undefined> =>
    strangersAmong(cluster.record, spokesmanOf(cluster.record, await cluster.observe())?.peers ?? []).find(
      (each) => each.id === id,
    );

  // One of our own looks like a stranger while it joins, and holds the lock until it no longer does.
  if (!(await Cluster.holding(run, name, 'wait', findStranger))) return undefined;
  const known = await recognise(await Cluster.read(run, name), id);

  const node = await Cluster.holding(run, name, 'wait', async (cluster) => {
    const stranger = await findStranger(cluster);
    if (!stranger) return undefined;
    const chosen =
      known ?? (await serverSteps('Choose a name').firstFreeName({ names: namesFor(name, stranger) }));
    await enrol(cluster, chosen, { role: stranger.role });
    await cluster.save(
      `Record the id of ${chosen}`,
      identified(cluster.record, chosen, id, stranger.address),
    );
    return chosen;
  });
  if (node === undefined) return undefined;

  run.concerns({ node });
  if (known !== undefined) await settle(run, name, node);
  else {
    const request = { name: node, cluster: name, swarmNode: id };
    await run.child(`Join ${node}`, 'join', request);
  }
  return { name, node, warnings: [] };
}

/** The host may be a node already. The manager says so and that node must agree, since either alone could lie. */
async function recognise(cluster: Cluster, id: string): Promise<NodeName | undefined> {
  const { identity } = await cluster.run.step('Ask the host who it is', () => sendEnvoy(cluster, id));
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
