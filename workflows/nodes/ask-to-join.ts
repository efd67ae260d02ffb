import { NODE_OPERATIONS } from '../../model/nodes/operations';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import { serverSteps } from '../lib/server-calls';

/** Records an invited host's request. It is a workflow so that all servers count an invitation's uses under one lock. */
export const askToJoin = operation(NODE_OPERATIONS.askToJoin, async (host, run) => {
  await holding(run, { kind: 'invitation', name: host.invitation }, 'wait', () =>
    // Not a step, since a refusal is shown on the host and should not begin with a step's name.
    serverSteps('Record the request').recordAskingHost(host),
  );
  return { name: host.name };
});
