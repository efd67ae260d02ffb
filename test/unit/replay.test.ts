import { join } from 'node:path';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { DIST } from '../../scripts/src/checkout';
import { savedHistories } from '../support/histories';

const saved = savedHistories();

test('every saved history replays, so a running workflow survives an upgrade', async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const options = { workflowBundle: { codePath: join(DIST, 'workflow-bundle.js') } };

  const outcomes = [];
  for await (const { workflowId, error } of Worker.runReplayHistories(options, saved))
    outcomes.push({ workflowId, error });
  expect(saved.length).toBeGreaterThan(0);
  expect(outcomes).toEqual(saved.map(({ workflowId }) => ({ workflowId, error: undefined })));
});
