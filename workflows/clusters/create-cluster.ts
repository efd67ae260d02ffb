import { uuid4 } from '@temporalio/workflow';
import { checkFitsDriver } from '../../model/clusters/configuration';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { isAsCreated, newCluster } from '../../model/clusters/record';
import { BeachheadError } from '../../model/errors';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import { serverSteps } from '../lib/server-calls';
import { establish } from './steps/records';

/** Makes the record and the root. The cluster itself starts when its init node joins it. */
export const createCluster = operation(CLUSTER_OPERATIONS.createCluster, async (request, run) => {
  const { name, initNode } = request;
  checkFitsDriver(request.driver, initNode, request.configuration);
  await holding(run, { kind: 'cluster', name }, 'wait', async () => {
    const wanted = newCluster({ ...request, incarnation: uuid4() });
    const found = await serverSteps(`Look for ${name}`).findCluster({ name });
    if (found && !isAsCreated(found, wanted))
      throw new BeachheadError(
        'Conflict',
        `The cluster ${name} exists, with other settings. Change it with "beachhead cluster set".`,
      );
    if (!found) await establish(run, wanted);
  });
  return { name, initNode, warnings: [] };
});
