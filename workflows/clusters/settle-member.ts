import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { operation } from '../lib/operation';
import { reconcile } from './steps/reconcile';

/** A check-in starts this for a node that has something to catch up on, such as a lost manager that is back. */
export const settleMember = operation(CLUSTER_OPERATIONS.settleMember, async ({ name, node }, run) => {
  await reconcile(run, name, node);
  return { name, node, warnings: [] };
});
