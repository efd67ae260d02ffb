import type { Command } from 'commander';
import { callApi } from '../../client/api';
import { describePlan } from '../../model/clusters/recovery';
import type { BackupView } from '../../model/clusters/views';
import { hasCode } from '../../model/errors';
import { formatBytes } from '../../model/values/text';
import { clusterPath } from '../cluster-options';
import { NO_WAIT, runOperation } from '../follow';
import { collect } from '../options';
import { print, size, table, time } from '../output';

interface RecoverOptions {
  lost?: string[];
  fromBackup?: string;
  dryRun?: boolean;
  yes?: boolean;
  wait: boolean;
}

export function addRecoveryCommands(cluster: Command): void {
  cluster
    .command('backup <name>')
    .description("put a cluster's state in the store, encrypted")
    .option(...NO_WAIT)
    .action(async (name: string, waiting: { wait: boolean }) => {
      await runOperation(
        'backUpCluster',
        { name },
        waiting,
        (backup) =>
          `Backed up ${backup.name} from ${backup.node} as ${backup.id} (${formatBytes(backup.size)}).`,
      );
    });

  cluster
    .command('backups <name>')
    .description("list a cluster's backups, the newest first")
    .action(async (name: string) => {
      print(await callApi<BackupView[]>('GET', `${clusterPath(name)}/backups`), (backups) =>
        table(
          ['ID', 'TAKEN', 'FOR', 'NODE', 'ADDRESS', 'GENERATION', 'INDEX', 'SIZE'],
          backups.map((each) => [
            each.id,
            time(each.takenAt),
            each.occasion,
            each.node,
            each.address,
            each.generation,
            each.index,
            size(each.size),
          ]),
        ),
      );
    });

  cluster
    .command('recover <name>')
    .description('bring back a cluster that has lost quorum, or whose managers all have new addresses')
    .option('--lost <nodes>', 'the managers that cannot be reached, with commas between', collect)
    .option('--from-backup <id>', 'when no manager survives: the backup to restore, or "latest"')
    .option('--dry-run', 'show the plan, and change nothing')
    .option('--yes', 'approve the plan unseen')
    .option(...NO_WAIT)
    .action(async (name: string, { wait, lost, ...options }: RecoverOptions) => {
      const body = { ...options, lost: lost?.flatMap((each) => each.split(/[\s,]+/)).filter(Boolean) };
      await runOperation(
        'forceRecovery',
        { name, ...body },
        { wait, approver: askAtTerminal },
        ({ name, state, plan }) => {
          if (state === 'recovered')
            return `${name} has quorum again, on ${plan.survivor}${plan.move ? ` at ${plan.move.to}` : ''}, as generation ${plan.generation}${plan.backup ? `, from the backup ${plan.backup}` : ''}.`;
          const flags = [
            ...(plan.lost.length > 0 ? [`--lost ${plan.lost.join()}`] : []),
            ...(plan.backup ? [`--from-backup ${plan.backup}`] : []),
          ];
          return [
            ...describePlan(plan),
            '',
            `To go ahead: ${['beachhead cluster recover', name, ...flags].join(' ')}`,
          ].join('\n');
        },
      );
    });
}

/** Asks for approval at the terminal. Without a terminal, the operation waits for "operation approve". */
async function askAtTerminal(id: string): Promise<void> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return;
  const terminal = (await import('node:readline/promises')).createInterface({
    input: process.stdin,
    output: process.stderr,
  });
  const answer = await terminal.question('Go ahead? Type "yes": ').finally(() => {
    terminal.close();
  });
  await callApi(
    'POST',
    `/operations/${encodeURIComponent(id)}/${/^y(es)?$/i.test(answer.trim()) ? 'approve' : 'cancel'}`,
  ).catch((error: unknown) => {
    // Somebody else has answered meanwhile.
    if (!hasCode(error, 'Conflict')) throw error;
  });
}
