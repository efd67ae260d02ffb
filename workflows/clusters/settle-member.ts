import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { memberOf } from '../../model/clusters/record';
import { hasFailureCode } from '../lib/failures';
import { operation } from '../lib/operation';
import { serverSteps } from '../lib/server-calls';
import { reconcile } from './steps/reconcile';

/**
 * Reconciles one member. A check-in starts this when a node differs from its record, as a lost manager does when it
 * returns.
 */
export const settleMember = operation(CLUSTER_OPERATIONS.settleMember, async ({ name, node }, run) => {
  try {
    await reconcile(run, name, node);
    return { name, node, warnings: [] };
  } catch (error) {
    if (!hasFailureCode(error, 'NotFound')) throw error;
    const record = await serverSteps(`Read the record of ${name}`).findCluster({ name });
    if (record && memberOf(record, node)) throw error;
    // Otherwise removing a cluster would leave failed operations that need nobody's attention.
    return { name, node, warnings: [`${node} is no longer in ${name}.`] };
  }
});
