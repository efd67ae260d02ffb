/** A subject's health, and how an ordered list of checks decides it. These are public: fields are only ever added. */
import { z } from 'zod';

/** Worst first. What cannot be seen may be down, so "unknown" comes before "degraded". */
const SEVERITY = ['down', 'unknown', 'degraded', 'ok'] as const;

export const health = z.enum(SEVERITY);
export type Health = z.output<typeof health>;

export const subjectKind = z.enum(['server', 'cluster', 'node', 'proxy']);

export const SERVER = { kind: 'server', name: 'server' } as const;

export const problem = z.object({
  code: z.string().describe('Which check found it'),
  health: health.exclude(['ok']),
  reason: z.string(),
  since: z.string().optional(),
  command: z.string().optional().describe('What to run next. Absent if it needs no person.'),
  onHost: z.string().optional().describe("Set if the command is for this node's own shell"),
});

export type Problem = z.output<typeof problem>;

export const verdict = z.object({
  health,
  healthReason: z.string().describe("The worst problem's reason, or what was seen to work"),
  healthSince: z.string().optional().describe('When the worst problem began'),
  healthSeenAt: z.string().optional().describe('When the site was last heard from'),
  problems: z.array(problem).describe('All of them, the worst first'),
});

export type Verdict = z.output<typeof verdict>;

/** A check's key is its problem's code. A reason holds no age, since it is kept in events. */
export type Checks<Facts> = Record<
  string,
  (facts: Facts, now: number) => Omit<Problem, 'code'> | false | undefined
>;

/** What only the health watcher knows of a subject. */
export interface Watched {
  /** When each open problem was first seen, by its code. */
  firstSeen?: Partial<Record<string, string>>;
  /** A sentence for each of its objects in the store that is damaged. */
  damage?: string[];
  stuck?: { operation: string; reason: string; since: string };
}

/** Runs every check, so that one problem never hides another. Equally severe problems keep the order of the list. */
export function judge<Facts extends Watched>(
  checks: Checks<Facts>,
  facts: Facts,
  now: number,
  seen: { at: string | undefined; working: string },
): Verdict {
  const problems: Problem[] = [];
  for (const code in checks) {
    const found = checks[code]?.(facts, now);
    if (found) problems.push({ code, ...found, since: found.since ?? facts.firstSeen?.[code] });
  }
  problems.sort(worstFirst);
  return verdictOf(problems, seen.at, seen.working);
}

/** `problems` has the worst first. `working` says what was seen to work, and is the reason if there is no problem. */
export function verdictOf(problems: Problem[], seenAt?: string, working = ''): Verdict {
  const [worst] = problems;
  return {
    health: worst?.health ?? 'ok',
    healthReason: worst?.reason ?? working,
    healthSince: worst?.since,
    healthSeenAt: seenAt,
    problems,
  };
}

export function needsPerson({ command }: Pick<Problem, 'command'>): boolean {
  return command !== undefined;
}

export function worstFirst(a: { health: Health }, b: { health: Health }): number {
  return SEVERITY.indexOf(a.health) - SEVERITY.indexOf(b.health);
}

export function describeCommand({ command = '', onHost }: Pick<Problem, 'command' | 'onHost'>): string {
  return onHost === undefined ? command : `on ${onHost}: ${command}`;
}
