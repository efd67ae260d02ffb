import { isCancellation, patched } from '@temporalio/workflow';
import { z } from 'zod';
import type { NodeActivities } from '../../activities/node';
import type { Backup } from '../../model/clusters/backups';
import { DRIVERS } from '../../model/clusters/drivers';
import { endpointOfCluster } from '../../model/clusters/kubeadm-file';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import type { ClusterRecord } from '../../model/clusters/record';
import {
  adviceOnAbsent,
  checkLostAreNamed,
  checkStillApproved,
  describePlan,
  planRecovery,
  recovered,
} from '../../model/clusters/recovery';
import {
  examination,
  fencingTokenFor,
  memberReport,
  type Examination,
  type MemberReport,
} from '../../model/clusters/reports';
import { joinSettingsOf } from '../../model/clusters/stages';
import { BeachheadError } from '../../model/errors';
import { CERTIFICATES_VOLUME } from '../../model/sites/engine';
import type { NodeName } from '../../model/values/names';
import { HOUR, MINUTE } from '../../model/values/quantities';
import { reasonOf, unlessTransient } from '../lib/failures';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { serverSteps } from '../lib/server-calls';
import { asNode, callSite, checked, IF_ONLINE, type Bounded } from '../lib/site-calls';
import { withSlot } from '../lib/slots';
import { COPYING, takeBackup, uploadBackup, type PendingBackup } from './steps/backups';
import { Cluster, queryAll } from './steps/cluster';
import { checkMove, keepSurvivor } from './steps/moving';
import { reconcileEach } from './steps/reconcile';

/** Reading a manager's log requires archiving its state, which may be large. */
const EXAMINING: Bounded = { ...IF_ONLINE, within: HOUR };

/** For a node that has answered already. It allows a minute for the worker to reconnect if the server restarts. */
const ONCE_EXAMINED: Bounded = { within: 2 * HOUR, offlineAfter: MINUTE };

const ROUNDS_FOR_EACH = 6;

/** Brings back a cluster that has lost quorum. Only an operator starts it. */
export const forceRecovery = operation(CLUSTER_OPERATIONS.forceRecovery, async (request, run) => {
  const { name, fromBackup, lost: named } = request;

  const before = await Cluster.read(run, name);
  const backup =
    fromBackup === undefined
      ? undefined
      : await run.onServer(
          'Find the backup',
          (server) => server.readBackup({ name, id: fromBackup }),
          COPYING,
        );
  const examinations = await examineAll(before);
  const plan = planRecovery({ record: before.record, examinations, named, backup });
  if (request.dryRun)
    return { name, state: 'planned' as const, generation: before.record.generation, plan, warnings: [] };

  checkLostAreNamed(plan);
  for (const line of describePlan(plan)) run.say(line);
  if (!request.yes) await run.approval('Wait for approval', 'Read the plan above.');

  const archives = new Map<string, Backup | PendingBackup>();
  await Cluster.holding(run, name, 'evict', async (cluster) => {
    const { survivor } = plan;
    const archived = await archiveManagers(cluster, [survivor, ...plan.others], archives);
    const facts = { record: cluster.record, examinations: archived, named, backup, approved: survivor };
    checkStillApproved(plan, planRecovery(facts));
    if (!backup) await checkRestore(cluster, survivor);
    const move = plan.move && patched('move-survivor') ? plan.move : undefined;
    if (move && DRIVERS[cluster.record.driver].stateHoldsAddress) await checkMove(cluster, survivor, move);
    const source = backup ?? (move && (await keepSurvivor(cluster, survivor, archives)));

    await cluster.save(`Raise the generation to ${plan.generation}`, {
      ...cluster.record,
      generation: plan.generation,
      recovering: true,
    });
    await Promise.all(plan.others.map((node) => takeOut(cluster, node, archived.get(node))));
    const id = await force(cluster, survivor, source, move?.to);
    await cluster.on(
      survivor,
      'Prove a write',
      (site, order) => site.stampGeneration({ order }),
      'open-ended',
    );
    await cluster.on(
      survivor,
      'Rotate the join tokens',
      (site, order) => site.rotateJoinTokens({ order }),
      'open-ended',
    );
    await cluster.save('Record the recovery', recovered(cluster.record, survivor, id, backup));
  });

  // The managers come back one at a time, and then each agent is seen to follow.
  const warnings = await reconcileEach(
    run,
    name,
    [plan.survivor, ...plan.others, ...plan.agents],
    ROUNDS_FOR_EACH,
  );
  const { record } = await Cluster.read(run, name);
  const pending = [...archives.values()].filter((each) => 'archive' in each);
  const notUploaded = await Promise.all(pending.map((each) => uploadOrWarn(run, record, each)));
  return {
    name,
    state: 'recovered' as const,
    generation: plan.generation,
    plan,
    warnings: [...warnings, ...notUploaded.flat(), ...adviceOnAbsent(record)],
  };
});

function examineAll({ run, record }: Cluster): Promise<ReadonlyMap<string, Examination>> {
  const label = "Ask every node for its state, and read the managers' logs";
  return queryAll(
    run,
    label,
    record.members.map(({ name }) => name),
    (node) => callSite(asNode(node), label, EXAMINING, (site) => examine(site, record, node)),
  );
}

/**
 * Archives and examines the managers again, so that the caller can check that the plan still holds. Each manager's
 * archive is added to `archives`.
 */
function archiveManagers(
  cluster: Cluster,
  nodes: NodeName[],
  archives: Map<string, Backup | PendingBackup>,
): Promise<ReadonlyMap<string, Examination>> {
  const { run, record } = cluster;
  const label = `Archive the state of ${nodes.join(', ')}`;
  return queryAll(run, label, nodes, async (node) => {
    const taken = await takeBackup(record, node, 'recovery', (slot) =>
      callSite(asNode(node), label, ONCE_EXAMINED, (site) => examine(site, record, node, slot)),
    );
    const archive = taken.pending ?? taken.backup;
    if (archive) archives.set(node, archive);
    return taken.examination;
  });
}

/** Tests the survivor's restore before the other managers are reset, while a failure still costs nothing. */
async function checkRestore(cluster: Cluster, node: NodeName): Promise<void> {
  const { id: clusterId = '', configuration } = cluster.record;
  const documents = configuration.kubeadm;
  if (!documents || !patched('check-restore')) return;
  const label = `Check that ${node} can restore its snapshot`;
  await cluster.run.step(label, async ({ note }) => {
    const tool = await callSite(asNode(node), label, ONCE_EXAMINED, (site) =>
      checked(
        z.string().max(100),
        site.checkRestore({ order: fencingTokenFor(cluster.record, node), clusterId, documents }),
      ),
    );
    note(`with ${tool}`);
  });
}

/**
 * Uploads come last, and a failure is only a warning: the archive is safe on its host, and the recovery must not wait
 * for a slow link.
 */
function uploadOrWarn(run: Runbook, record: ClusterRecord, pending: PendingBackup): Promise<string[]> {
  const { node } = pending.backup;
  return run.step(`Upload the archive of ${node}`, async ({ endAs }) => {
    try {
      await uploadBackup(run, record, pending);
      return [];
    } catch (error) {
      if (isCancellation(error)) throw error;
      endAs('skipped', 'not uploaded');
      return [
        `The state of ${node} from before the recovery was not uploaded (${reasonOf(error)}). ` +
          `It is on that host, as cluster/archives/${pending.archive.name} in the volume ${CERTIFICATES_VOLUME}.`,
      ];
    }
  });
}

function examine(
  site: NodeActivities,
  record: ClusterRecord,
  node: NodeName,
  slot?: string,
): Promise<Examination> {
  const { kubeadm } = record.configuration;
  return checked(
    examination,
    site.examineMember({
      order: fencingTokenFor(record, node),
      slot,
      readLog: true,
      endpoint: kubeadm && endpointOfCluster(kubeadm).host,
    }),
  );
}

/**
 * Has a manager other than the survivor leave. If it no longer answers, it is treated as lost, and leaves by itself
 * when it learns of the new generation.
 */
async function takeOut(cluster: Cluster, node: NodeName, found: Examination | undefined): Promise<void> {
  const { id, clusterId, role } = found?.held ?? {};
  if (id === undefined || clusterId !== cluster.record.id || role !== 'manager') return;
  await unlessTransient(
    cluster.on(node, `Take ${node} out`, (site, order) => site.leaveCluster({ order, id }), ONCE_EXAMINED),
  );
}

/** Gives the id that the survivor has afterwards. */
async function force(
  cluster: Cluster,
  node: NodeName,
  backup: Backup | undefined,
  address: string | undefined,
): Promise<string> {
  const { name, id: clusterId = '' } = cluster.record;
  const forceFrom = (label: string, slot?: string): Promise<MemberReport> =>
    cluster.on(
      node,
      label,
      (site, order) =>
        checked(
          memberReport,
          site.forceCluster({
            order,
            clusterId,
            arrival: joinSettingsOf(cluster.record, node),
            slot,
            address,
          }),
        ),
      'open-ended',
    );
  const { held } = backup
    ? await withSlot(async (slot) => {
        await serverSteps('Share the backup', COPYING).shareBackup({ name, node, id: backup.id, slot });
        return forceFrom(`Restore ${backup.id} on ${node}, and force a new cluster`, slot);
      })
    : await forceFrom(`Force a new cluster on ${node}`);
  if (held?.id !== undefined && held.clusterId === clusterId) return held.id;
  throw new BeachheadError(
    'Corrupt',
    `${node} is not in the cluster ${clusterId} after all. Run the recovery again.`,
  );
}
