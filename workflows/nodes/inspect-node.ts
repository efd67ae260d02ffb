import { NODE_OPERATIONS } from '../../model/nodes/operations';
import { hostReport } from '../../model/sites/engine';
import { operation } from '../lib/operation';
import { asNode, checked } from '../lib/site-calls';

/** It changes nothing, so it takes no lock and does not wait for an offline node. */
export const inspectNode = operation(NODE_OPERATIONS.inspectNode, async ({ name }, run) => {
  return run.ifOnline(asNode(name), 'Describe the host', (site) => checked(hostReport, site.describeHost()));
});
