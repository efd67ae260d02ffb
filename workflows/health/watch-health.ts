import { HEALTH_OPERATIONS } from '../../model/health/operations';
import { operation } from '../lib/operation';
import { READING_ALL } from '../lib/server-calls';

/**
 * Its one step polls and never succeeds, so the history does not grow. Because it is a workflow, only one of several
 * servers looks at a time, and each change is announced once.
 */
export const watchHealth = operation(HEALTH_OPERATIONS.watchHealth, (_, run) =>
  run.onServer('Watch the fleet', (server) => server.lookAtHealth(), READING_ALL),
);
