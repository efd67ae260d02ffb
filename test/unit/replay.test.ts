import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { join } from 'node:path';
import { DIST } from '../../adapters/system/installation';
import { STARTED_AGAIN } from '../../adapters/temporal/outdated';
import { OPERATION_TYPES } from '../../model/operations/table';
import { savedHistories, typeOf } from '../support/histories';

const saved = savedHistories();

test('every type of workflow has a saved history', () => {
  expect(new Set(saved.map(typeOf))).toEqual(new Set([...OPERATION_TYPES, 'lock']));
});

test('every saved history replays or is started again, so a running workflow survives an upgrade', async () => {
  const replayed = saved.filter((each) => !STARTED_AGAIN.includes(typeOf(each)));
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const options = { workflowBundle: { codePath: join(DIST, 'workflow-bundle.js') } };

  const outcomes = [];
  for await (const { workflowId, error } of Worker.runReplayHistories(options, replayed))
    outcomes.push({ workflowId, error });
  expect(outcomes).toEqual(replayed.map(({ workflowId }) => ({ workflowId, error: undefined })));
});
