import { condition, defineUpdate, setHandler, uuid4, workflowInfo } from '@temporalio/workflow';
import { BeachheadError } from '../../model/errors';
import { NODE_OPERATIONS } from '../../model/nodes/operations';
import { MESSAGES } from '../../model/operations/steps';
import { unlessBusy } from '../lib/lock';
import { operation } from '../lib/operation';
import { Admission } from './steps/admission';
import { completeJoin } from './steps/completion';

/** A join whose host is known from the start: it offers no secret, and binds a new name to the key that asked. */
export const approveNode = operation(NODE_OPERATIONS.approveNode, async (approval, run) => {
  const { name, keyDigest } = approval;
  const admission = new Admission(name);
  const { invitation } = admission;
  admission.winner = { by: 'key', invitation, attempt: 1, keyDigest };
  setHandler(
    defineUpdate<boolean>(MESSAGES.admitted),
    () => condition(() => admission.incarnation !== undefined).then(() => true),
    { unfinishedPolicy: 'ABANDON' },
  );

  const removed = await unlessBusy({ kind: 'node', name }, () =>
    completeJoin(run, name, invitation, async () => {
      const incarnation = uuid4();
      const join = { operation: workflowInfo().workflowId, invitation };
      await run.onServer("Bind the name to the host's key", (server) =>
        server.admitInvitedHost({ approval, join, incarnation }),
      );
      admission.incarnation = incarnation;
    }),
  );
  if (removed === 'busy')
    throw new BeachheadError('Conflict', `Another operation is adding or changing a node named ${name}.`);
  return { name, state: 'ready' as const, removed, warnings: [] };
});
