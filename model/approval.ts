import type { Step } from './operation';

/** Apart from the schemas, so that the CLI and the web page load no library for it. */
export function awaitsApproval(steps: Step[]): boolean {
  return steps.some(({ state, label }) => state === 'running' && label.startsWith('Wait for approval'));
}
