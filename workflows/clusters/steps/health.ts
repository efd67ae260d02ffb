import { sleep } from '@temporalio/workflow';
import { healthProblemOf } from '../../../model/clusters/maintenance';
import type { Member } from '../../../model/clusters/record';
import type { Reports } from '../../../model/clusters/reports';
import { BeachheadError } from '../../../model/errors';
import { SECOND } from '../../../model/values/quantities';
import type { Cluster } from './cluster';

/** How long to wait for health. After a node restarts, the others take a while to see it as healthy. */
const HEALTHY_WITHIN = 90 * SECOND;

/** Waits until the cluster, or only `members`, is healthy, and returns the nodes' reports. Fails after a timeout. */
export function awaitHealth(cluster: Cluster, label: string, members?: Member[]): Promise<Reports> {
  const deadline = Date.now() + HEALTHY_WITHIN;
  return cluster.run.step(label, async ({ note }) => {
    for (;;) {
      const reports = await cluster.observeAll();
      const problem = healthProblemOf(cluster.record, reports, members);
      note(problem);
      if (problem === undefined) return reports;
      if (Date.now() > deadline)
        throw new BeachheadError('NotServing', `${problem}. Fix that, and run this again.`);
      await sleep(5 * SECOND);
    }
  });
}
