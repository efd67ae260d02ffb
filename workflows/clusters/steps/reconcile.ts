/**
 * Brings one node to what its cluster's record says. Every step starts from the observed state, so it is safe to
 * interrupt the work anywhere and start again.
 */

import { CancellationScope, isCancellation, uuid4 } from '@temporalio/workflow';
import { z } from 'zod';
import { DRIVERS } from '../../../model/clusters/drivers';
import { decideEntry } from '../../../model/clusters/entry';
import { enrolled, type MemberSettings } from '../../../model/clusters/record';
import { memberReport, peer, type MemberReport, type Peer } from '../../../model/clusters/reports';
import {
  claimed,
  isInPlace,
  joinSettingsOf,
  markedReconciled,
  refused,
  withConfirmedRole,
} from '../../../model/clusters/stages';
import { BeachheadError } from '../../../model/errors';
import { MAX_BYTES } from '../../../model/limits';
import type { NodeName } from '../../../model/values/names';
import { HOUR, SECOND } from '../../../model/values/quantities';
import { countOf, formatTime } from '../../../model/values/text';
import { isTransient, reasonOf, unlessTransient } from '../../lib/failures';
import type { Runbook } from '../../lib/runbook';
import { POLLING, serverSteps } from '../../lib/server-calls';
import { checked } from '../../lib/site-calls';
import { withSlot } from '../../lib/slots';
import { Cluster, WITH_DOWNLOADS } from './cluster';

/** Limits the size of the history. With the longest pauses it lasts some six weeks, and then a check-in starts anew. */
const ROUNDS = 180;

/** Adds a node to the record, or changes its settings there. The caller holds the lock. */
export async function enrol(cluster: Cluster, node: NodeName, settings: MemberSettings): Promise<void> {
  await serverSteps(`Check ${node}`).bindMember({ name: cluster.name, node, settings });
  await cluster.save(
    `Put ${node} in the record of ${cluster.name}`,
    enrolled(cluster.record, node, settings, Date.now()),
  );
}

/** Reconciles a node. If something is in the way, it waits for the cluster to change, without the lock, and retries. */
export async function reconcile(run: Runbook, name: string, node: NodeName, rounds = ROUNDS): Promise<void> {
  const since = Date.now();
  for (let round = 1; ; round++) {
    const digest = await serverSteps(`Note the state of ${name}`).clusterDigest({ name, node });
    const obstacle = await tryReconciling(run, name, node);
    if (obstacle === undefined) return;
    if (round === rounds)
      throw new BeachheadError(
        'Unavailable',
        `${node} is not in place yet: ${obstacle}. It goes on by itself when it can.`,
      );

    await run.step(`Wait, because ${obstacle}`, ({ waitFor }) => {
      const options = { ...POLLING, scheduleToCloseTimeout: Math.min(2 ** round * SECOND, 6 * HOUR) };
      return waitFor(
        { kind: 'cluster', name },
        () => serverSteps('Wait for a change', options).awaitClusterChange({ name, node, digest }),
        `waiting since ${formatTime(since)}`,
      ).catch((error: unknown) => {
        if (isCancellation(error)) throw error;
      });
    });
  }
}

/**
 * Reconciles several nodes in turn. A node that is offline or refused becomes a warning, and does not stop the rest.
 */
export async function reconcileEach(
  run: Runbook,
  name: string,
  nodes: NodeName[],
  rounds: number,
): Promise<string[]> {
  const warnings: string[] = [];
  for (const node of nodes) {
    await reconcile(run, name, node, rounds).catch((error: unknown) => {
      if (isCancellation(error)) throw error;
      warnings.push(reasonOf(error));
    });
  }
  return warnings;
}

/**
 * Makes one attempt, and returns the reason if the node must wait. A refusal is recorded, so that check-ins do not
 * retry it until an operator changes something.
 */
async function tryReconciling(run: Runbook, name: string, node: NodeName): Promise<string | undefined> {
  const locked = <Value>(body: (cluster: Cluster) => Promise<Value>): Promise<Value> =>
    Cluster.holding(run, name, 'wait', body);
  try {
    const cluster = await locked(async (held) =>
      (await enterCluster(held, node)) === 'confirmed' ? held : undefined,
    );
    if (!cluster) return undefined;
    // An image may take hours to arrive, so the lock is not held for this.
    const rootReplica = await applyRole(cluster, node);
    const { revision } = cluster.member(node);
    await locked(async (held) => {
      if (held.member(node).revision !== revision)
        throw new BeachheadError('Unavailable', `the settings of ${node} have changed meanwhile`);
      await held.save(`Record ${node} as in place`, markedReconciled(held.record, node, rootReplica));
    });
    return undefined;
  } catch (error) {
    if (isTransient(error)) return reasonOf(error);
    if (!isCancellation(error))
      await locked((held) => held.save('Record the refusal', refused(held.record, node, reasonOf(error))));
    throw error;
  }
}

/**
 * Gets the node into the cluster, in its role. The caller holds the lock. Another workflow may have done this already.
 */
async function enterCluster(cluster: Cluster, node: NodeName): Promise<'confirmed' | 'in place already'> {
  const member = cluster.member(node);
  const incarnation = await serverSteps(`Read the record of ${node}`).incarnationOf({ node });
  if (incarnation === undefined) throw new BeachheadError('Unavailable', `${node} has not joined the fleet`);
  const reports = await cluster.observe(node);
  const entry = decideEntry(cluster.record, { member, incarnation }, reports);
  if (entry.action === 'wait') throw new BeachheadError('Unavailable', entry.reason);
  if (entry.action === 'refuse') throw entry.error;

  const own = reports.get(node);
  if (entry.action === 'resume' && isInPlace(member, own) && cluster.record.departed.length === 0)
    return 'in place already';
  if (entry.action !== 'resume' || (member.settings.role === 'manager' && own?.held?.role !== 'manager'))
    await cluster.on(node, `Check that ${node} can run containers`, (site, order) =>
      site.checkHost({ order }),
    );

  const through = entry.action === 'init' ? node : entry.through;
  if (entry.action === 'init') await init(cluster, node, incarnation);
  else if (entry.action === 'join') await join(cluster, node, through, own);
  else await identify(cluster, node, own);

  let listed = await confirm(cluster, node, through);
  if (!listed && entry.action === 'resume' && member.state === 'stale') {
    await join(cluster, node, through, own);
    listed = await confirm(cluster, node, through);
  }
  if (!listed)
    throw new BeachheadError(
      'Unavailable',
      `${through} does not see ${node} follow it; check the network between them`,
    );
  await cluster.save(`Record the membership of ${node}`, withConfirmedRole(cluster.record, node, listed));
  await forgetDeparted(cluster, through);
  if (DRIVERS[cluster.record.driver].enrolsUnmanagedNodes) await keepWorkers(cluster, through);
  return 'confirmed';
}

async function init(cluster: Cluster, node: NodeName, founder: string): Promise<void> {
  const { name, driver } = cluster.record;
  await cluster.save('Use up the permission to initialise', { ...cluster.record, founder });
  const start = (slot?: string): Promise<MemberReport> =>
    cluster.on(
      node,
      `Start ${name} on ${node}`,
      (site, order) =>
        checked(
          memberReport,
          site.initCluster({ order, slot, arrival: joinSettingsOf(cluster.record, node) }),
        ),
      WITH_DOWNLOADS,
    );
  const report = DRIVERS[driver].rootIsItsCa
    ? await withSlot((slot) =>
        serverSteps('Share the root')
          .shareClusterRoot({ name, node, slot })
          .then(() => start(slot)),
      )
    : await start();
  await identify(cluster, node, report);
}

async function join(
  cluster: Cluster,
  node: NodeName,
  through: NodeName,
  own: MemberReport | undefined,
): Promise<void> {
  const { id: clusterId = '', adopted, driver } = cluster.record;
  const { id, role } = cluster.member(node);
  const arrival = joinSettingsOf(cluster.record, node);
  const removeVoter = (label: string, whom: string): Promise<void> =>
    cluster.on(through, label, (site, order) => site.removeVoter({ order, id: whom }));

  // Remove the old vote first. A dead voter would count against the quorum that is needed to add the node again.
  if (id !== undefined && role === 'manager') await removeVoter(`Take away the vote that ${node} had`, id);
  const spent = own?.held?.clusterId === clusterId ? own.held.id : undefined;
  if (spent !== undefined)
    await cluster.on(node, `Have ${node} archive its state and leave`, (site, order) =>
      site.leaveCluster({ order, id: spent }),
    );

  const report = await withSlot(async (slot) => {
    await serverSteps('Grant a slot').grantSlot({
      slot,
      node: through,
      reader: node,
      maxBytes: MAX_BYTES.admission,
    });
    const guest = { name: node, role: arrival.role };
    await cluster.on(through, `Have ${through} admit ${node}`, (site, order) =>
      site.shareAdmission({ order, slot, guest }),
    );
    try {
      // Only one attempt: a retry must first clean up after the failed join, which the next round of `reconcile` does.
      return await cluster.on(
        node,
        `Join ${node} to ${cluster.name}`,
        (site, order) =>
          checked(memberReport, site.joinCluster({ order, slot, clusterId, adopted, arrival })),
        { ...WITH_DOWNLOADS, attempts: 1 },
      );
    } catch (error) {
      if (DRIVERS[driver].namesAreIds && arrival.role === 'manager')
        await CancellationScope.nonCancellable(() =>
          unlessTransient(removeVoter(`Undo: take away any vote that ${node} got`, node)),
        );
      throw error;
    }
  });
  await identify(cluster, node, report);
}

async function identify(cluster: Cluster, node: NodeName, report: MemberReport | undefined): Promise<void> {
  await cluster.save(`Record the id of ${node}`, claimed(cluster.record, node, report?.held));
}

function confirm(cluster: Cluster, node: NodeName, through: NodeName): Promise<Peer | undefined> {
  const {
    id = '',
    formerId,
    settings: { role },
  } = cluster.member(node);
  const { drain } = joinSettingsOf(cluster.record, node);
  return cluster.on(
    through,
    `See that ${node} follows, as ${role === 'agent' ? 'an agent' : 'a manager'}`,
    (site, order) => checked(peer.optional(), site.confirmMember({ order, id, formerId, role, drain })),
  );
}

export async function forgetDeparted(cluster: Cluster, through: NodeName): Promise<void> {
  const ids = cluster.record.departed;
  if (ids.length === 0) return;
  await cluster.on(through, `Take ${countOf(ids.length, 'old id')} off the cluster's list`, (site, order) =>
    site.forgetMembers({ order, ids }),
  );
  await cluster.save('Record that they are off it', { ...cluster.record, departed: [] });
}

async function keepWorkers(cluster: Cluster, through: NodeName): Promise<void> {
  const image = (await serverSteps('Find the worker image').workerImage())?.reference;
  if (image !== undefined)
    await cluster.on(through, 'Keep a worker on every node of the swarm', (site) =>
      site.keepWorkers({ image }),
    );
}

/** Applies the node's role configuration, and returns whether the node has proved that it holds the root CA's key. */
async function applyRole(cluster: Cluster, node: NodeName): Promise<boolean> {
  const nonce = uuid4();
  const manager = cluster.member(node).role === 'manager';
  const proof = await cluster.on(
    node,
    `Give ${node} what ${manager ? 'a manager' : 'an agent'} runs`,
    (site, order) =>
      checked(z.base64().max(2000).optional(), site.applyRoleConfiguration({ order, node, nonce })),
    WITH_DOWNLOADS,
  );
  if (!manager) return false;
  return cluster.run.onServer(`Check that ${node} holds the root`, async (server) => {
    if (await server.verifyReplica({ name: cluster.name, node, nonce, proof: proof ?? '' })) return true;
    throw new BeachheadError('Unavailable', 'what it holds is not the root that the cluster has now');
  });
}
