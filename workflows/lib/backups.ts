import { uuid4 } from '@temporalio/workflow';
import { newBackupId, type Backup } from '../../model/cluster/backups';
import { idsOf, requireMember, type ClusterRecord } from '../../model/cluster/record';
import type { Examination } from '../../model/cluster/site';
import { MAX_BYTES } from '../../model/limits';
import type { NodeName } from '../../model/names';
import { withSlot } from './cluster';
import { serverSteps } from './runbook';

/** Has a manager upload its state, and keeps that if it is the cluster's. `examine` is the node's step. */
export function takeBackup(
  record: ClusterRecord,
  node: NodeName,
  occasion: Backup['occasion'],
  examine: (slot: string) => Promise<Examination>,
): Promise<{ examination: Examination; backup?: Backup }> {
  return withSlot(async (slot) => {
    await serverSteps('Grant a slot').grantSlot({ slot, node, maxBytes: MAX_BYTES.clusterState });
    const examination = await examine(slot);
    const { held, followed } = examination;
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
      generation: followed,
      memberIds: record.members.flatMap(idsOf),
    };
    const { name, configuration } = record;
    return {
      examination,
      backup: await serverSteps('Keep the backup').keepBackup({
        name,
        slot,
        backup,
        keep: configuration.backup.keep,
      }),
    };
  });
}
