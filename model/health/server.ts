/** The problems that belong to no site. */
import { describeHold, type HoldView } from '../fleet/restore';
import { DAY } from '../values/quantities';
import { formatTime } from '../values/text';
import { certificateCheck, OPERATION_CHECK, type Certified } from './common-checks';
import { judge, type Checks, type Verdict, type Watched } from './verdict';

export interface ServerFacts extends Certified, Watched {
  hold?: HoldView;
  lastBackup?: string;
  /** When the oldest node joined. A fleet that has only just begun is not nagged about its backup. */
  firstJoin?: string;
  webhookFailure?: string;
}

const CHECKS: Checks<ServerFacts> = {
  'on-hold': ({ hold }) =>
    hold && {
      health: 'down',
      reason: `It is on hold after a restore: ${describeHold(hold)}.`,
      command: 'beachhead doctor',
    },

  ...certificateCheck(() => ({ command: 'beachhead cert renew gateway' })),

  'backup-stale': ({ lastBackup, firstJoin }, now) =>
    now - Date.parse(lastBackup ?? firstJoin ?? '') > 7 * DAY && {
      health: 'degraded',
      reason: lastBackup ? `Its last backup is from ${formatTime(lastBackup)}.` : 'It has no backup.',
      command: 'beachhead server backup FILE',
    },

  'webhook-failing': ({ webhookFailure }) =>
    webhookFailure !== undefined && {
      health: 'degraded',
      reason: `Alerts could not be delivered. ${webhookFailure}`,
      command: 'beachhead events',
    },

  ...OPERATION_CHECK,
};

export function healthOfServer(facts: ServerFacts, now: number): Verdict {
  return judge(CHECKS, facts, now, { at: new Date(now).toISOString(), working: 'It answers.' });
}
