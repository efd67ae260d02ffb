/** Every export is a workflow type. docs/workflows.md describes the public ones. */
export { collectLogs, inspectNode } from './inspect-node';
export { join } from './join';
export { lock } from './lib/lock';
export { onboardProxy } from './onboard-proxy';
export { removeNode } from './remove-node';
export { removeProxy } from './remove-proxy';
export { restoreProxy } from './restore-proxy';
export { updateProxy } from './update-proxy';
