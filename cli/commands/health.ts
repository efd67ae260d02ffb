import type { Command } from 'commander';
import { callApi } from '../../client/api';
import type { HealthEvent } from '../../model/health/events';
import { describeCounts, type FleetStatus } from '../../model/health/status';
import { countOf } from '../../model/values/text';
import { describeProblem } from '../health';
import { print, table, time } from '../output';

export function addHealthCommands(program: Command): void {
  program
    .command('status')
    .description('list what needs a person, the worst first; exit with 1 if anything does')
    .option('--selector <selector>', 'only sites with these labels, such as region=north')
    .action(async (options: Record<string, string>) => {
      const status = await callApi<FleetStatus>('GET', `/status?${String(new URLSearchParams(options))}`);
      print(status, (found) => describeStatus(found, options.selector));
      if (status.problems.length > 0) process.exitCode = 1;
    });

  program
    .command('events [name]')
    .description('list problems that started or ended, and repairs, the newest first')
    .option('--since <duration>', 'how far back to look (default: 7d)')
    .option('--limit <count>', 'how many to list at most (default: 200)')
    .action(async (name: string | undefined, options: Record<string, string>) => {
      const query = new URLSearchParams({ ...options, ...(name !== undefined && { name }) });
      print(await callApi<HealthEvent[]>('GET', `/events?${String(query)}`), (events) =>
        table(
          ['TIME', 'KIND', 'NAME', 'EVENT', 'HEALTH', 'WHAT'],
          events.map((each) => [time(each.at), each.kind, each.name, each.type, each.health, each.message]),
          `No events${name === undefined ? '' : ` of ${name}`} in the last ${options.since ?? '7d'}.`,
        ),
      );
    });
}

function describeStatus({ counts, problems }: FleetStatus, selector: string | undefined): string {
  if (selector !== undefined && Object.values(counts).every((count) => count === 0))
    return `Nothing matches ${selector}.`;
  const need =
    problems.length === 0
      ? 'Nothing needs a person.'
      : `${countOf(problems.length, 'problem')} ${problems.length === 1 ? 'needs' : 'need'} a person.`;
  const each = problems.map((problem) =>
    describeProblem(problem, problem.kind === 'server' ? 'The server' : `${problem.kind} ${problem.name}`),
  );
  return [...each, `${describeCounts(counts)} ${need}`].join('\n\n');
}
