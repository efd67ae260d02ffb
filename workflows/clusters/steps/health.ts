import { sleep } from '@temporalio/workflow';
import { healthProblemOf } from '../../../model/clusters/maintenance';
import type { Member } from '../../../model/clusters/record';
import type { Reports } from '../../../model/clusters/reports';
import { BeachheadError } from '../../../model/errors';
import { SECOND } from '../../../model/values/quantities';
import type { Cluster } from './cluster';

/** A node that has just restarted takes a little while to be seen as well by the others. */
const PATIENCE = 90 * SECOND;

/** Goes on only while the cluster is well, or at least those of its nodes that are named. Gives what they said. */
export function awaitHealth(cluster: Cluster, label: string, members?: Member[]): Promise<Reports> {
  const deadline = Date.now() + PATIENCE;
  return cluster.run.step(label, async ({ note }) => {
    for (;;) {
      const reports = await cluster.observeAll();
      const problem = healthProblemOf(cluster.record, reports, members);
      note(problem);
      if (problem === undefined) return reports;
      if (Date.now() > deadline)
        throw new BeachheadError('NotServing', `${problem}. Mend that, and run this again.`);
      await sleep(5 * SECOND);
    }
  });
}
