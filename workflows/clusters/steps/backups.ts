import { uuid4, type ActivityOptions } from '@temporalio/workflow';
import { newBackupId, type Backup } from '../../../model/clusters/backups';
import { idsOf, requireMember, type ClusterRecord } from '../../../model/clusters/record';
import type { Examination, HostArchive } from '../../../model/clusters/reports';
import { MAX_BYTES } from '../../../model/limits';
import type { NodeName } from '../../../model/values/names';
import { DAY, HOUR, MINUTE } from '../../../model/values/quantities';
import { serverSteps } from '../../lib/server-calls';
import { asNode, callSite, type Bounded } from '../../lib/site-calls';
import { withSlot } from '../../lib/slots';

/** For a step that reads a whole archive in the store. A store that is full must not hold its operation for ever. */
export const COPYING: ActivityOptions = {
  startToCloseTimeout: '6 hours',
  retry: { initialInterval: '500 ms', maximumInterval: '15 seconds', maximumAttempts: 30 },
};

/** Each try goes on from the last, so a link that keeps dropping gets there in the end. */
const UPLOAD_OF_A_BACKUP: Bounded = { within: DAY, offlineAfter: HOUR, attempts: Infinity };

/** An operator is waiting for the recovery to end, and its archives stay on their hosts. */
const UPLOAD_AFTER_A_RECOVERY: Bounded = { within: 6 * HOUR, offlineAfter: MINUTE };

/** A backup whose archive is still only on its node. */
export interface PendingBackup {
  backup: Omit<Backup, 'size'>;
  archive: HostArchive;
}

/**
 * Has a manager archive its state. `examine` is the node's step. If the state is the cluster's, this gives what
 * `uploadBackup` needs, or else the finished backup if the worker is one that uploads within that step.
 */
export function takeBackup(
  record: ClusterRecord,
  node: NodeName,
  occasion: Backup['occasion'],
  examine: (slot: string) => Promise<Examination>,
): Promise<{ examination: Examination; backup?: Backup; pending?: PendingBackup }> {
  return withUploadSlot(node, async (slot) => {
    const examination = await examine(slot);
    const { held, followed, progress, archive } = examination;
    if (held?.role !== 'manager' || record.id === undefined || held.clusterId !== record.id)
      return { examination };

    const backup = {
      format: 1 as const,
      id: newBackupId(Date.now(), uuid4()),
      takenAt: new Date().toISOString(),
      occasion,
      node,
      address: requireMember(record, node).address ?? '',
      clusterId: record.id,
      // A node that claimed a generation still to come would stay the latest for good.
      generation: Math.min(followed, record.generation),
      index: progress?.commit,
      memberIds: record.members.flatMap(idsOf),
    };
    return archive
      ? { examination, pending: { backup, archive } }
      : { examination, backup: await keepBackup(record, slot, backup) };
  });
}

export function uploadBackup(record: ClusterRecord, { backup, archive }: PendingBackup): Promise<Backup> {
  const ofRecovery = backup.occasion === 'recovery';
  return withUploadSlot(backup.node, async (slot) => {
    await callSite(
      asNode(backup.node),
      'Upload the archive',
      ofRecovery ? UPLOAD_AFTER_A_RECOVERY : UPLOAD_OF_A_BACKUP,
      (site) => site.uploadArchive({ slot, archive, keep: ofRecovery }),
    );
    return keepBackup(record, slot, backup);
  });
}

function withUploadSlot<Value>(node: NodeName, use: (slot: string) => Promise<Value>): Promise<Value> {
  return withSlot(async (slot) => {
    await serverSteps('Grant a slot').grantSlot({ slot, node, maxBytes: MAX_BYTES.clusterState });
    return use(slot);
  });
}

function keepBackup(
  { name, configuration }: ClusterRecord,
  slot: string,
  backup: PendingBackup['backup'],
): Promise<Backup> {
  return serverSteps('Keep the backup', COPYING).keepBackup({
    name,
    slot,
    backup,
    keep: configuration.backup.keep,
  });
}
