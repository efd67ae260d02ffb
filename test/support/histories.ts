import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/src/checkout';

export const HISTORIES = join(ROOT, 'test', 'histories');

export function savedHistories() {
  return readdirSync(HISTORIES).map((name) => JSON.parse(readFileSync(join(HISTORIES, name), 'utf8')));
}

export function typeOf({ history }): string {
  return history.events[0].workflowExecutionStartedEventAttributes.workflowType.name;
}
