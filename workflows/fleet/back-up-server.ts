import { isCancellation, workflowInfo, type ActivityOptions } from '@temporalio/workflow';
import { FLEET_OPERATIONS } from '../../model/fleet/operations';
import { reasonOf, withoutStep } from '../lib/failures';
import { operation } from '../lib/operation';
import { serverSteps } from '../lib/server-calls';

/** A destination that is away fails the backup soon. Retrying for ever would hide that, and hold up the later ones. */
const AT_THE_DESTINATION: ActivityOptions = {
  startToCloseTimeout: '12 hours',
  retry: { initialInterval: '1 second', backoffCoefficient: 4, maximumAttempts: 3 },
};

/** Writes a backup to where the settings say, reads it back, and only then deletes old ones. A Schedule runs it. */
export const backUpServer = operation(FLEET_OPERATIONS.backUpServer, async (_, run) => {
  const time = workflowInfo().startTime.getTime();
  try {
    const backup = await run.onServer(
      'Write the backup, and read it back',
      (server) => server.takeServerBackup({ time }),
      AT_THE_DESTINATION,
    );
    const deleted = await run
      .onServer(
        'Delete old backups',
        (server) => server.pruneServerBackups({ proved: backup.file }),
        AT_THE_DESTINATION,
      )
      .catch((error: unknown) => {
        if (isCancellation(error)) throw error;
        // The new backup is good all the same, as in a bucket that lets nothing be deleted.
        backup.warnings.push(reasonOf(error));
        return 0;
      });
    return { ...backup, deleted };
  } catch (error) {
    if (!isCancellation(error))
      await serverSteps('Record the failure').noteServerBackupFailure({
        reason: reasonOf(withoutStep(error)),
      });
    throw error;
  }
});
