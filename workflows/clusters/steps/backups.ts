import { uuid4, type ActivityOptions } from '@temporalio/workflow';
import { z } from 'zod';
import { newBackupId, type Backup } from '../../../model/clusters/backups';
import { idsOf, requireMember, type ClusterRecord } from '../../../model/clusters/record';
import type { Examination, HostArchive } from '../../../model/clusters/reports';
import { BeachheadError } from '../../../model/errors';
import { MAX_BYTES } from '../../../model/limits';
import type { NodeName } from '../../../model/values/names';
import { DAY, HOUR, MINUTE } from '../../../model/values/quantities';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';
import { asNode, callSite, checked, type Bounded } from '../../lib/site-calls';
import { withSlot } from '../../lib/slots';

/**
 * For a step that copies a whole archive in the store. Attempts are limited, so that a full store cannot block the
 * operation for ever.
 */
export const COPYING: ActivityOptions = {
  startToCloseTimeout: '6 hours',
  retry: { initialInterval: '500 ms', maximumInterval: '15 seconds', maximumAttempts: 30 },
};

/** Each attempt resumes the last one, so the upload finishes even over a link that keeps dropping. */
const UPLOAD_OF_A_BACKUP: Bounded = { within: DAY, offlineAfter: HOUR, attempts: Infinity };

/**
 * Shorter limits, because an operator is waiting for the recovery to end, and the archives stay on their hosts anyway.
 */
const UPLOAD_AFTER_A_RECOVERY: Bounded = { within: 6 * HOUR, offlineAfter: MINUTE };

/** A window opens once a day, and an upload's slot lasts for two weeks. */
const MAX_WINDOWS = 12;

/** A backup whose archive is still only on its node. */
export interface PendingBackup {
  backup: Omit<Backup, 'size'>;
  archive: HostArchive;
}

/**
 * Has a manager archive its state, by calling `examine`. If the state belongs to this cluster, returns `pending` for
 * `uploadBackup`. A worker of release 1 uploads within `examine`, and then this returns the finished `backup`.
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
      // Cap the generation, or a node that claimed a future one would make its backup the "latest" for ever.
      generation: Math.min(followed, record.generation),
      index: progress?.commit,
      memberIds: record.members.flatMap(idsOf),
    };
    return archive
      ? { examination, pending: { backup, archive } }
      : { examination, backup: await keepBackup(record, slot, backup) };
  });
}

/** Nobody waits for a scheduled backup, so it alone keeps to the site's window. */
export function uploadBackup(
  run: Runbook,
  record: ClusterRecord,
  { backup, archive }: PendingBackup,
): Promise<Backup> {
  const { node, occasion } = backup;
  const ofRecovery = occasion === 'recovery';
  return withUploadSlot(node, async (slot) => {
    const input = { slot, archive, keep: ofRecovery, inWindow: occasion === 'schedule' };
    for (let waits = 0; waits < MAX_WINDOWS; waits++) {
      const opens = await callSite(
        asNode(node),
        'Upload the archive',
        ofRecovery ? UPLOAD_AFTER_A_RECOVERY : UPLOAD_OF_A_BACKUP,
        (site) => checked(z.number().nullish(), site.uploadArchive(input)),
      );
      if (!opens || !input.inWindow) return keepBackup(record, slot, backup);
      // The time is by the site's clock, which may be wrong.
      await run.window(node, Math.min(Math.max(opens, Date.now() + MINUTE), Date.now() + DAY));
    }
    throw new BeachheadError(
      'Unavailable',
      `The archive did not cross the link of ${node} in ${MAX_WINDOWS} windows. Widen its window, or raise its bandwidth.`,
    );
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
