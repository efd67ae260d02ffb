import type { Command } from 'commander';
import { callApi } from '../../client/api';
import { startOperation } from '../../client/operations';
import { invalid, messageOf } from '../../model/errors';
import type { PlanView } from '../../model/fleet/file/changes';
import { MAX_BYTES } from '../../model/limits';
import { segment } from '../../model/operations/routes';
import type { ResultOf } from '../../model/operations/table';
import { countOf, formatTime } from '../../model/values/text';
import type { JoinLineView } from '../../model/views';
import { conclude, NO_WAIT } from '../follow';
import { readText } from '../options';
import { print, table, tell, warn } from '../output';

const FILE = ['-f, --file <file>', 'the fleet file, in YAML or CSV, or - for standard input'] as const;
const PRUNE = ['--prune', 'also remove what it does not list, of the kinds that it has'] as const;
const SIGNS = { add: '+', change: '~', remove: '-' };

interface ApplyOptions {
  file: string;
  wait: boolean;
  joinCommands?: string;
}

const textOf = (path: string): Promise<string> => readText('file', path, MAX_BYTES.fleetFile);

export function addFleetFileCommands(program: Command): void {
  program
    .command('plan')
    .description('show how a fleet file differs from the fleet')
    .requiredOption(...FILE)
    .option(...PRUNE)
    .action(async ({ file, prune }: { file: string; prune?: boolean }) => {
      const plan = await callApi<PlanView>('POST', '/fleet/plan', { file: await textOf(file), prune });
      warn(plan.warnings);
      print(plan, describePlan);
    });

  program
    .command('apply')
    .description('make the fleet as a fleet file says')
    .requiredOption(...FILE)
    .option(...PRUNE)
    .option('--join-commands <file>', 'save the line of each node that no host has joined as')
    .option('--ttl <duration>', "how long a new node's line lasts (default: 7d)")
    .option('--concurrency <count>', 'how many entries to work on at once (default: 10)')
    .option(...NO_WAIT)
    .action(async ({ file, wait, joinCommands, ...terms }: ApplyOptions) => {
      if (joinCommands !== undefined && !wait) throw invalid('join-commands: has no use with --no-wait');
      const plan = await startOperation('applyFleet', {
        file: await textOf(file),
        ...terms,
      });
      const { operation, warnings } = plan;
      warn(warnings);
      if (!operation) print({ entries: [], warnings }, () => describePlan(plan));
      else await conclude<'applyFleet'>({ operation }, { wait }, describeResults);
      if (joinCommands !== undefined) await saveJoinCommands(joinCommands, plan.unjoined);
    });

  program
    .command('export')
    .description('print the fleet as a fleet file, without secrets')
    .action(async () => {
      const exported = await callApi<{ file: string; warnings: string[] }>('GET', '/fleet');
      warn(exported.warnings);
      print(exported, ({ file }) => file.trimEnd());
    });
}

async function saveJoinCommands(path: string, nodes: string[]): Promise<void> {
  const paragraphs: string[] = [];
  for (const name of nodes) {
    try {
      const { joinCommand, expiresAt } = await callApi<JoinLineView>(
        'POST',
        `/nodes/${segment('name', name)}/token`,
      );
      paragraphs.push(`# ${name}, until ${formatTime(expiresAt)}\n${joinCommand}\n`);
    } catch (error) {
      tell(`There is no line for ${name}: ${messageOf(error)}`);
      process.exitCode = 1;
    }
  }
  await (await import('../../adapters/system/files.js')).writeAtomically(path, paragraphs.join('\n'));
  tell(
    `Saved ${countOf(paragraphs.length, 'line')} in ${path}. Each lets one host in, so keep the file to yourself.`,
  );
}

function describePlan({ changes, unchanged, unlisted }: PlanView): string {
  const lines = changes.flatMap(({ kind, name, action, fields }) => [
    `${SIGNS[action]} ${kind} ${name}`,
    ...fields.map(({ field, from, to }) => {
      if (from === undefined && to === undefined) return `    ${field}`;
      return `    ${field}: ${action === 'add' ? '' : `${from ?? 'none'} → `}${to ?? 'none'}`;
    }),
  ]);
  const counts = (['add', 'change', 'remove'] as const).map(
    (verb) => `${changes.filter(({ action }) => action === verb).length} to ${verb}`,
  );
  const spare =
    unlisted.length > 0 ? ` --prune would remove ${unlisted.length} that the file does not list.` : '';
  const summary =
    changes.length > 0 ? `\n${counts.join(', ')}, ${unchanged} unchanged.` : 'Nothing to change.';
  return [...lines, summary + spare].join('\n');
}

function describeResults({ entries }: ResultOf<'applyFleet'>): string {
  return table(
    ['KIND', 'NAME', 'ACTION', 'RESULT', 'REASON'],
    entries.map(({ kind, name, action, state, reason }) => [kind, name, action, state, reason]),
  );
}
