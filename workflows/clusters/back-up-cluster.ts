import { defineSearchAttributeKey } from '@temporalio/common';
import { workflowInfo } from '@temporalio/workflow';
import { noQuorum } from '../../model/clusters/entry';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { quorateManagerOf } from '../../model/clusters/quorum';
import { examination } from '../../model/clusters/reports';
import { viewOfBackup } from '../../model/clusters/views';
import { BeachheadError } from '../../model/errors';
import { operation } from '../lib/operation';
import { checked } from '../lib/site-calls';
import { takeBackup, uploadBackup } from './steps/backups';
import { Cluster } from './steps/cluster';

/** Puts a manager's state in the store. It changes no record, so it takes no lock. */
export const backUpCluster = operation(CLUSTER_OPERATIONS.backUpCluster, async ({ name }, run) => {
  const cluster = await Cluster.read(run, name);
  const reports = await cluster.observe();

  return run.step('Take the backup', async () => {
    // A manager without quorum may have outdated state, and a backup of that would push out a good one.
    const node = quorateManagerOf(cluster.record, reports)?.name;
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
      ? await run.step(`Upload the archive of ${node}`, () => uploadBackup(run, cluster.record, pending))
      : taken.backup;
    if (!backup)
      throw new BeachheadError('Unavailable', `${node} has just stopped being a manager. Try again.`);
    return { name, ...viewOfBackup(backup), warnings: [] };
  });
});
