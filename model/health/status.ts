/** What `beachhead status` answers. */
import { z } from 'zod';
import { selector } from '../values/labels';
import type { Judged } from './tracking';
import { health, needsPerson, problem, subjectKind, worstFirst } from './verdict';

export const statusQuery = z.strictObject({
  selector: selector.optional().describe("Matches a subject's own labels together with those of its nodes"),
  kind: subjectKind.optional().describe('List only the problems of this kind of subject'),
});

export type StatusQuery = z.output<typeof statusQuery>;

export const fleetStatus = z.object({
  counts: z.record(health, z.int()).describe('How many nodes, proxies and clusters have each health'),
  problems: z
    .array(problem.extend({ kind: subjectKind, name: z.string() }))
    .describe('Those that need a person: the worst first, and then the oldest'),
});

export type FleetStatus = z.output<typeof fleetStatus>;

export function statusOf(subjects: Judged[]): FleetStatus {
  const counts = { down: 0, unknown: 0, degraded: 0, ok: 0 };
  for (const each of subjects) if (each.kind !== 'server') counts[each.health] += 1;
  const problems = subjects.flatMap(({ kind, name, problems: own }) =>
    own.filter(needsPerson).map((each) => ({ kind, name, ...each })),
  );
  // After an image is pushed every site is behind, and that must not push a real fault down the list.
  const routine = ({ code }: { code: string }): number => Number(code === 'image-behind');
  const began = ({ since }: { since?: string }): number => (since ? Date.parse(since) : Number.MAX_VALUE);
  problems.sort((a, b) => worstFirst(a, b) || routine(a) - routine(b) || began(a) - began(b));
  return { counts, problems };
}

export function describeCounts(counts: FleetStatus['counts']): string {
  const parts = health.options.flatMap((each) => (counts[each] > 0 ? `${counts[each]} ${each}` : []));
  return parts.length > 0 ? `${parts.join(', ')}.` : 'There are no nodes, proxies or clusters yet.';
}
