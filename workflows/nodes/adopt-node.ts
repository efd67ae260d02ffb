import { workflowInfo } from '@temporalio/workflow';
import { NODE_OPERATIONS } from '../../model/nodes/operations';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';

/** Puts on record a node that the store lacks, as after a restore. It keeps its key. */
export const adoptNode = operation(NODE_OPERATIONS.adoptNode, async ({ name }, run) => {
  const operation = workflowInfo().workflowId;
  await holding(run, { kind: 'node', name }, 'wait', () =>
    run.onServer("Write the node's record", (server) => server.recordUnknownNode({ name, operation })),
  );
  return { name, warnings: [] };
});
