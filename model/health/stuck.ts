/** Which running operations will not end by themselves. */
import { z } from 'zod';
import type { Subjects } from '../operations/entry';
import { describeWait, type WaitingOn } from '../operations/waits';
import { idOf } from '../values/names';
import { MINUTE } from '../values/quantities';
import type { Judged } from './tracking';
import { SERVER, subjectKind } from './verdict';

export const STUCK_AFTER = 15 * MINUTE;

/** At the slowest pace of retries, this many take some minutes. */
const MANY_ATTEMPTS = 10;

export interface RunningOperation extends Subjects {
  id: string;
  summary: string;
  startedAt: string;
  waitingOn?: WaitingOn;
  /** The operator has given it a time limit, so its waits end by themselves. */
  hasDeadline?: boolean;
  /** A step, or the workflow itself, that Temporal keeps trying. */
  failing?: { attempts: number; message: string };
}

export const stuckOperation = z.object({
  kind: subjectKind,
  name: z.string(),
  operation: z.string(),
  reason: z.string(),
  since: z.string(),
});

export type StuckOperation = z.output<typeof stuckOperation>;

/** Each is laid to its proxy, its node or its cluster, in that order, or else to the server. The oldest come first. */
export function stuckAmong(
  operations: RunningOperation[],
  subjects: Judged[],
  now: number,
): StuckOperation[] {
  const known = new Set(subjects.map(idOf));
  const silent = ['offline', 'not-reporting', 'never-reported', 'engine-not-answering'];
  const away = new Set(
    subjects.flatMap(({ name, problems }) =>
      problems.some(({ code }) => silent.includes(code)) ? name : [],
    ),
  );
  return operations
    .flatMap((each) => {
      const since = each.waitingOn?.since ?? each.startedAt;
      const reason = now - Date.parse(since) >= STUCK_AFTER && whyStuck(each, away);
      if (!reason) return [];
      const kind = (['proxy', 'node', 'cluster'] as const).find((of) =>
        known.has(idOf({ kind: of, name: each[of] ?? '' })),
      );
      const subject = kind ? { kind, name: each[kind] ?? '' } : SERVER;
      return [{ ...subject, operation: each.id, reason, since }];
    })
    .sort((a, b) => a.since.localeCompare(b.since));
}

/**
 * Waiting for a join or a window is ordinary. A site that is away is a problem of its own, and so is an operation that
 * this one waits behind.
 */
function whyStuck(
  { summary, waitingOn: wait, failing, hasDeadline }: RunningOperation,
  away: Set<string>,
): string | false {
  if (!wait)
    return !!failing && failing.attempts >= MANY_ATTEMPTS && `"${summary}" keeps failing: ${failing.message}`;
  const hopeless =
    wait.kind === 'approval' || wait.kind === 'ports' || (wait.kind === 'site' && !away.has(wait.name));
  return hopeless && !hasDeadline && `"${summary}" has waited for ${describeWait(wait)}.`;
}
