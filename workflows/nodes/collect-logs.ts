import { uuid4 } from '@temporalio/workflow';
import { BeachheadError } from '../../model/errors';
import { orderOf } from '../../model/nodes/logs';
import { NODE_OPERATIONS } from '../../model/nodes/operations';
import { operation } from '../lib/operation';
import { asNode } from '../lib/site-calls';

/** Logs are too large and too private for a history, so the result names only the slot that holds them. */
export const collectLogs = operation(NODE_OPERATIONS.collectLogs, async (request, run) => {
  const { name } = request;
  const slot = uuid4();
  await run.onServer('Grant an upload', (server) => server.grantLogSlot({ name, slot }));
  const uploaded = await run.ifOnline(asNode(name), 'Upload the log', async (site) => {
    const answer = await site.uploadLogs({ slot, ...orderOf(request, Date.now()) });
    return { slot, next: answer?.next };
  });
  if (uploaded) return uploaded;
  throw new BeachheadError(
    'Unavailable',
    `${name} did not answer. Its logs can be read only while it is online.`,
  );
});
