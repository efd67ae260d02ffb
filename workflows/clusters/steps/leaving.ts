import { CancellationScope, isCancellation } from '@temporalio/workflow';
import { DRIVERS } from '../../../model/clusters/drivers';
import { decideExit } from '../../../model/clusters/entry';
import { withoutMember, type Member } from '../../../model/clusters/record';
import type { Dismissal } from '../../../model/clusters/reports';
import type { NodeName } from '../../../model/values/names';
import { reasonOf, unlessTransient } from '../../lib/failures';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';
import { asNode, callSite, IF_ONLINE } from '../../lib/site-calls';
import { Cluster } from './cluster';
import { forgetDeparted } from './reconcile';

/**
 * Takes a node out of its cluster, and returns warnings. It does not wait for an offline node, and with `shutOut` (the
 * node is revoked) it does not call the node at all.
 */
export function leave(
  run: Runbook,
  name: string,
  node: NodeName,
  { destroyed, shutOut = false }: { destroyed: boolean; shutOut?: boolean },
): Promise<string[]> {
  return Cluster.holding(run, name, 'wait', async (cluster) => {
    const member = cluster.member(node);
    const { id, role, rootReplica } = member;
    const through = decideExit(
      cluster.record,
      member,
      await cluster.observe(shutOut ? undefined : node),
      destroyed,
    );
    if (through !== undefined && id !== undefined && role === 'manager')
      await cluster.on(through, `Take away the vote of ${node}`, (site, order) =>
        site.removeVoter({ order, id }),
      );

    // Not cancellable: stopping halfway would leave a node in the record that has been told to leave.
    const told = await CancellationScope.nonCancellable(async () => {
      if (shutOut) await recordDismissal(cluster, member, true);
      const answered = !shutOut && (await dismiss(cluster, member, true));
      await cluster.save(`Take ${node} out of the record`, withoutMember(cluster.record, member));
      return answered;
    });
    if (through !== undefined && through !== node) await unlessTransient(forgetDeparted(cluster, through));
    return [
      ...(told || destroyed || shutOut
        ? []
        : [`${node} did not answer. If it checks in again, it leaves by itself.`]),
      ...(cluster.record.departed.length > 0
        ? [`It comes off the cluster's own list when a manager has quorum.`]
        : []),
      ...(rootReplica && !told
        ? [
            `${node} has the cluster's root key. If the host is not in your hands, ` +
              (DRIVERS[cluster.record.driver].rootIsItsCa
                ? 'only a new cluster shuts it out.'
                : `run "beachhead cluster set ${name} --new-root".`),
          ]
        : []),
    ];
  });
}

/** Stores the dismissal, which the gateway gives to the node at its next check-in, even if the node is revoked. */
async function recordDismissal(
  { record }: Cluster,
  { name: node, enrolledAt }: Member,
  leaves: boolean,
): Promise<Dismissal> {
  const dismissal = { enrolledAt, leave: leaves ? record.id : undefined };
  await serverSteps(`Record the dismissal of ${node}`).recordDismissal({
    name: record.name,
    node,
    dismissal,
  });
  return dismissal;
}

/** Ends a node's membership, and returns whether the node confirmed it. */
export async function dismiss(cluster: Cluster, member: Member, leaves: boolean): Promise<boolean> {
  const { run } = cluster;
  const node = member.name;
  const dismissal = await recordDismissal(cluster, member, leaves);
  const label = leaves ? `Have ${node} archive its state and leave` : `Have ${node} give up its role`;
  return run.step(label, ({ endAs }) =>
    callSite(asNode(node), label, IF_ONLINE, (site) => site.dismissMember(dismissal)).then(
      () => true,
      (error: unknown) => {
        if (isCancellation(error)) throw error;
        endAs('deferred', reasonOf(error));
        return false;
      },
    ),
  );
}
