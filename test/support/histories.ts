import { Worker } from '@temporalio/worker';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DIST, ROOT } from '../../adapters/system/installation';
import type { Operator } from './operator';

export const HISTORIES = join(ROOT, 'test', 'histories');

export function savedHistories() {
  return readdirSync(HISTORIES).map((name) => JSON.parse(readFileSync(join(HISTORIES, name), 'utf8')));
}

export function typeOf({ history }): string {
  return history.events[0].workflowExecutionStartedEventAttributes.workflowType.name;
}

/** Replays workflows of a running fleet with today's code. */
export async function replayErrors(operator: Operator, ids: string[]) {
  const histories = [];
  for (const workflowId of ids) histories.push({ workflowId, history: await operator.history(workflowId) });
  const options = { workflowBundle: { codePath: join(DIST, 'workflow-bundle.js') } };
  const errors = [];
  for await (const { workflowId, error } of Worker.runReplayHistories(options, histories))
    if (error) errors.push(`${workflowId}: ${error.message}`);
  return errors;
}
