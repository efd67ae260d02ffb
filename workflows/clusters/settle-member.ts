import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { operation } from '../lib/operation';
import { reconcile } from './steps/reconcile';

/**
 * Reconciles one member. A check-in starts this when a node differs from its record, as a lost manager does when it
 * returns.
 */
export const settleMember = operation(CLUSTER_OPERATIONS.settleMember, async ({ name, node }, run) => {
  await reconcile(run, name, node);
  return { name, node, warnings: [] };
});
