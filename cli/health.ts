/** How commands print a verdict. */
import { callApi } from '../client/api';
import type { System, SystemsPage } from '../model/fleet/systems';
import { describeCommand, needsPerson, type Problem, type Verdict } from '../model/health/verdict';
import { formatDuration, MINUTE } from '../model/values/quantities';
import { warn } from './output';

/** A list has no row for a subject whose record is damaged, and must not leave it out silently. */
export async function warnOfUnreadable(kind: System['kind']): Promise<void> {
  const { systems } = await callApi<SystemsPage>('GET', `/systems?kind=${kind}&search=unreadable`);
  const damaged = systems.filter(({ state }) => state === 'unreadable');
  warn(
    damaged.map(
      ({ name }) => `${name} is not listed, because its record is damaged. See "beachhead doctor".`,
    ),
  );
}

/** For a list's HEALTH column, as in "down (2h)". */
export function healthCell({ health, healthSince }: Verdict): string {
  return healthSince === undefined ? health : `${health} (${ageOf(healthSince)})`;
}

/** For a list's REASON column, which stays empty while all is well. */
export function reasonCell({ health, healthReason, problems }: Verdict): string {
  const more = problems.length > 1 ? ` (and ${problems.length - 1} more)` : '';
  return health === 'ok' ? '' : healthReason + more;
}

/** A paragraph for each problem, or one that says what was seen to work and when. */
export function describeHealth({ problems, healthReason, healthSeenAt }: Verdict): string {
  const seen = healthSeenAt === undefined ? '' : `, seen ${ageOf(healthSeenAt)} ago`;
  if (problems.length === 0) return `Health: ok${seen}. ${healthReason}`;
  return problems.map((each) => describeProblem(each, 'Health')).join('\n\n');
}

export function describeProblem(problem: Problem, subject: string): string {
  const { health, since, reason } = problem;
  return [
    `${subject}: ${health}${since === undefined ? '' : ` for ${ageOf(since)}`}`,
    // A site's words must not start a line, where they could pass for the next command.
    `  Why:  ${reason.replace(/\s+/g, ' ')}`,
    ...(needsPerson(problem) ? [`  Next: ${describeCommand(problem)}`] : []),
  ].join('\n');
}

function ageOf(time: string): string {
  const age = Math.max(0, Date.now() - Date.parse(time));
  return formatDuration(age < MINUTE ? age : age - (age % MINUTE));
}
