/**
 * A survivor cannot change its address while it runs. It leaves its cluster, and its own archive is restored at the new
 * address. These steps come first, while a failure still leaves the cluster as it was.
 */

import { isCancellation } from '@temporalio/workflow';
import type { Backup } from '../../../model/clusters/backups';
import { refusal } from '../../../model/clusters/recovery-addresses';
import type { NodeName } from '../../../model/values/names';
import { isTransient, reasonOf } from '../../lib/failures';
import { uploadBackup, type PendingBackup } from './backups';
import type { Cluster } from './cluster';

export async function checkMove(
  cluster: Cluster,
  node: NodeName,
  { from, to }: { from: string; to: string },
): Promise<void> {
  await cluster
    .on(node, `Check that the cluster can move to ${to}`, (site, order) =>
      site.checkMove({ order, address: to }),
    )
    .catch((error: unknown) => {
      if (isCancellation(error) || isTransient(error)) throw error;
      throw refusal(
        `${reasonOf(error)} Nothing has changed. A recovery needs no move if you give ${node} the address ${from}.`,
      );
    });
}

/** Uploads the survivor's archive before its state is erased, so that an interrupted move can be restored from it. */
export async function keepSurvivor(
  { run, record }: Cluster,
  node: NodeName,
  archives: Map<string, Backup | PendingBackup>,
): Promise<Backup> {
  const taken = archives.get(node);
  if (!taken) throw refusal(`${node} no longer has the cluster's state. Start the recovery again.`);
  const backup =
    'archive' in taken
      ? await run.step(`Upload the archive of ${node}`, () => uploadBackup(run, record, taken))
      : taken;
  archives.set(node, backup);
  return backup;
}
