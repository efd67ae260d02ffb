/**
 * Follows problems from one look at the fleet to the next. Every start and end is an event at once. The webhook hears
 * later and less: only of what lasts, in batches, and ever more rarely of a problem that keeps coming back.
 */
import { z } from 'zod';
import { idOf } from '../values/names';
import { DAY, HOUR } from '../values/quantities';
import type { HealthEvent } from './events';
import { needsPerson, problem, subjectKind, type Verdict } from './verdict';

/** Each time that a problem returns after its end was announced, it must stay away this many times as long. */
const BACK_OFF = 10;
const LONGEST_BACK_OFF = 6 * HOUR;

/** A problem that returns later than this is a new one. */
const REMEMBERED_FOR = DAY;

export const trackedProblem = problem.extend({
  kind: subjectKind,
  name: z.string(),
  since: z.string(),
  /** When it last started or ended. */
  changedAt: z.number(),
  present: z.boolean(),
  /** Whether the webhook was last told that it is present. */
  announced: z.boolean(),
  /** How often the webhook has been told of its end. */
  endings: z.int(),
});

export type TrackedProblem = z.output<typeof trackedProblem>;

export type Judged = Pick<TrackedProblem, 'kind' | 'name'> & Pick<Verdict, 'health' | 'problems'>;

export function track(
  before: TrackedProblem[],
  subjects: Judged[],
  now: number,
): { tracked: TrackedProblem[]; events: HealthEvent[] } {
  const found = new Map(
    subjects.flatMap(({ kind, name, problems }) =>
      problems.filter(needsPerson).map((each) => [keyOf({ kind, name, ...each }), { kind, name, ...each }]),
    ),
  );
  const tracked = new Map(before.map((each) => [keyOf(each), each]));
  const changed: TrackedProblem[] = [];

  for (const [key, each] of found) {
    const { present = false, announced = false, endings = 0 } = tracked.get(key) ?? {};
    const since = each.since ?? new Date(now).toISOString();
    if (!present) changed.push({ ...each, since, changedAt: now, present: true, announced, endings });
  }
  for (const [key, each] of tracked)
    if (each.present && !found.has(key)) changed.push({ ...each, changedAt: now, present: false });
  for (const each of changed) tracked.set(keyOf(each), each);

  const worthKeeping = ({ present, announced, endings, changedAt }: TrackedProblem): boolean =>
    present || ((announced || endings > 0) && now - changedAt < REMEMBERED_FOR);
  return { tracked: [...tracked.values()].filter(worthKeeping), events: eventsOf(changed, subjects) };
}

/**
 * What the webhook should hear now. Nothing goes until one change has lasted for `gather`, and then every change that
 * waits goes with it, so sites that fail together make one message.
 */
export function dueAnnouncements(tracked: TrackedProblem[], gather: number, now: number): TrackedProblem[] {
  const extraWait = ({ present, endings }: TrackedProblem): number =>
    present ? 0 : Math.min(gather * (BACK_OFF ** endings - 1), LONGEST_BACK_OFF);
  const waited = (each: TrackedProblem): number => now - each.changedAt - extraWait(each);
  const waiting = tracked.filter((each) => each.present !== each.announced && waited(each) >= 0);
  return waiting.some((each) => waited(each) >= gather) ? waiting : [];
}

export function afterAnnouncing(tracked: TrackedProblem[], sent: TrackedProblem[]): TrackedProblem[] {
  const keys = new Set(sent.map(keyOf));
  return tracked.map((each) =>
    keys.has(keyOf(each))
      ? { ...each, announced: each.present, endings: each.endings + Number(!each.present) }
      : each,
  );
}

export function eventsOf(changes: TrackedProblem[], subjects: Judged[]): HealthEvent[] {
  const healths = new Map(subjects.map((each) => [idOf(each), each.health]));
  return changes.map(({ kind, name, code, reason, since, command, onHost, changedAt, present }) => ({
    at: new Date(changedAt).toISOString(),
    type: present ? 'started' : 'ended',
    kind,
    name,
    health: healths.get(idOf({ kind, name })),
    code,
    message: reason,
    since,
    ...(present && { command, onHost }),
  }));
}

function keyOf({ kind, name, code }: Pick<TrackedProblem, 'kind' | 'name' | 'code'>): string {
  return `${idOf({ kind, name })}/${code}`;
}
