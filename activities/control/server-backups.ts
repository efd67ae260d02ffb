import { cancellationSignal } from '@temporalio/activity';
import type { ProvedBackup } from '../../model/fleet/server-backups';
import type { ScheduledBackups } from '../../services/fleet/scheduled-backups';

export const serverBackupActivities = ({ backups }: { backups: ScheduledBackups }) =>
  ({
    /** One step writes and proves, since the key that opens the file is only in this step's memory. */
    takeServerBackup({ time }: { time: number }): Promise<ProvedBackup> {
      return backups.take(time, cancellationSignal());
    },

    pruneServerBackups({ proved }: { proved: string }): Promise<number> {
      return backups.prune(proved);
    },

    noteServerBackupFailure({ reason }: { reason: string }): Promise<void> {
      return backups.noteFailure(reason);
    },
  }) as const;
