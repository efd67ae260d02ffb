import { z } from 'zod';
import { Collection } from '../../adapters/store/collection';
import type { ObjectStore } from '../../adapters/store/object-store';
import { stuckOperation } from '../../model/health/stuck';
import { trackedProblem, type Judged } from '../../model/health/tracking';
import { subjectKind, type Watched } from '../../model/health/verdict';
import { idOf } from '../../model/values/names';

export const watcherState = z.object({
  format: z.literal(1),
  problems: z.array(trackedProblem),
  stuck: z.array(stuckOperation),
  damaged: z.array(z.object({ kind: subjectKind, name: z.string(), message: z.string() })),
  /** Why the last message was not delivered. */
  webhookFailure: z.string().optional(),
});

export type WatcherState = z.output<typeof watcherState>;

export const STATE_NAME = 'watcher';

/** Only the health watcher writes this, and every server reads it, so all of them give the same verdicts. */
export function watcherStates(store: ObjectStore): Collection<typeof watcherState> {
  return new Collection(store, 'health', watcherState, { disposable: true });
}

/** Indexed by "KIND/NAME". */
export function bySubject({ problems, stuck, damaged }: WatcherState): Map<string, Watched> {
  const subjects = new Map<string, Watched>();
  const of = (subject: Pick<Judged, 'kind' | 'name'>): Watched => {
    const watched = subjects.get(idOf(subject)) ?? {};
    subjects.set(idOf(subject), watched);
    return watched;
  };
  for (const each of problems) if (each.present) (of(each).firstSeen ??= {})[each.code] = each.since;
  for (const each of stuck) of(each).stuck ??= each;
  for (const each of damaged) (of(each).damage ??= []).push(each.message);
  return subjects;
}
