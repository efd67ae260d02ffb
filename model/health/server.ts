/** The problems that belong to no site. */
import { describeHold, type HoldView } from '../fleet/restore';
import type { BackupFacts } from '../fleet/server-backups';
import { DAY } from '../values/quantities';
import { countOf, formatTime } from '../values/text';
import { certificateCheck, WATCHER_CHECKS, type Certified } from './common-checks';
import { judge, type Checks, type Verdict, type Watched } from './verdict';

export interface ServerFacts extends Certified, Watched {
  hold?: HoldView;
  /** Absent if no Schedule takes backups. */
  schedule?: BackupFacts;
  lastBackup?: string;
  /** When the oldest node joined. A fleet that has only just begun is not nagged about its backup. */
  firstJoin?: string;
  webhookFailure?: string;
  /** When each invited host that waits for approval asked, the earliest first. */
  waitingSince?: string[];
}

const CHECKS: Checks<ServerFacts> = {
  'on-hold': ({ hold }) =>
    hold && {
      health: 'down',
      reason: `It is on hold after a restore: ${describeHold(hold)}.`,
      command: 'beachhead doctor',
    },

  ...certificateCheck(() => ({ command: 'beachhead cert renew gateway' })),

  'backup-failing': ({ schedule }) =>
    schedule?.lastFailure && {
      health: 'degraded',
      reason: `Its scheduled backup failed. ${schedule.lastFailure.reason}`,
      command: 'beachhead server backup-now',
    },

  'backup-stale'({ schedule, lastBackup, firstJoin }, now) {
    const last = schedule ? schedule.lastSuccess?.at : lastBackup;
    const age = now - Date.parse(last ?? schedule?.since ?? firstJoin ?? '');
    return (
      age > (schedule ? 2 * schedule.every : 7 * DAY) && {
        health: 'degraded',
        reason: last === undefined ? 'It has no backup.' : `Its last backup is from ${formatTime(last)}.`,
        command: schedule ? 'beachhead server backup-now' : 'beachhead server backup FILE',
      }
    );
  },

  'webhook-failing': ({ webhookFailure }) =>
    webhookFailure !== undefined && {
      health: 'degraded',
      reason: `Alerts could not be delivered. ${webhookFailure}`,
      command: 'beachhead events',
    },

  'hosts-waiting': ({ waitingSince = [] }) =>
    waitingSince.length > 0 && {
      health: 'degraded',
      reason: `Waiting for approval to join: ${countOf(waitingSince.length, 'host')}.`,
      since: waitingSince[0],
      command: 'beachhead node requests',
    },

  ...WATCHER_CHECKS,
};

export function healthOfServer(facts: ServerFacts, now: number): Verdict {
  return judge(CHECKS, facts, now, { at: new Date(now).toISOString(), working: 'It answers.' });
}
