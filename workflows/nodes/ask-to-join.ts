import { NODE_OPERATIONS } from '../../model/nodes/operations';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';

/** Records an invited host's request. It is a workflow so that all servers count an invitation's uses under one lock. */
export const askToJoin = operation(NODE_OPERATIONS.askToJoin, async (host, run) => {
  await holding(run, { kind: 'invitation', name: host.invitation }, 'wait', () =>
    run.onServer('Record the request', (server) => server.recordAskingHost(host)),
  );
  return { name: host.name };
});
