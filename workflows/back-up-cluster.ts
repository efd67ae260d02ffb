import { defineSearchAttributeKey } from '@temporalio/common';
import { workflowInfo } from '@temporalio/workflow';
import { noQuorum } from '../model/cluster/entry';
import { spokesmanOf } from '../model/cluster/quorum';
import { clusterRequest } from '../model/cluster/requests';
import { examination } from '../model/cluster/site';
import { viewOfBackup, type BackupView, type ClusterResult } from '../model/cluster/views';
import { BeachheadError } from '../model/errors';
import { parseInput } from '../model/parse';
import { takeBackup, uploadBackup } from './lib/backups';
import { Cluster } from './lib/cluster';
import { Runbook } from './lib/runbook';
import { checked } from './lib/site-calls';

/** Puts a manager's state in the store. It changes no record, so it takes no lock. */
export async function backUpCluster(input: unknown): Promise<BackupView & ClusterResult> {
  const { name } = parseInput(clusterRequest, input);
  const run = new Runbook(`Back up ${name}`, {});
  const cluster = await Cluster.read(run, name);
  const reports = await cluster.observe();

  return run.step('Take the backup', async () => {
    // The state of a manager without quorum may be old, and would push a good backup out.
    const node = spokesmanOf(cluster.record, reports)?.name;
    if (node === undefined) throw new BeachheadError('Unavailable', noQuorum(cluster.record));
    if (reports.get(node)?.consensus?.locked)
      throw new BeachheadError(
        'Conflict',
        'The swarm has autolock on, and its backups could not be restored. Turn that off with "docker swarm update --autolock=false".',
      );

    const scheduled =
      workflowInfo().typedSearchAttributes.get(
        defineSearchAttributeKey('TemporalScheduledById', 'KEYWORD'),
      ) !== undefined;
    const taken = await takeBackup(cluster.record, node, scheduled ? 'schedule' : 'request', (slot) =>
      cluster.on(node, `Have ${node} archive its state`, (site, order) =>
        checked(examination, site.examineMember({ order, slot, readLog: true, reason: 'backup' })),
      ),
    );
    const { pending } = taken;
    const backup = pending
      ? await run.step(`Upload the archive of ${node}`, () => uploadBackup(cluster.record, pending))
      : taken.backup;
    if (!backup)
      throw new BeachheadError('Unavailable', `${node} has just stopped being a manager. Try again.`);
    return { name, ...viewOfBackup(backup), warnings: [] };
  });
}
