import { Option, type Command } from 'commander';
import { callApi } from '../../client/api';
import { readPages } from '../../client/pages';
import { segment } from '../../model/operations/routes';
import { describeWait } from '../../model/operations/waits';
import type { Accepted, OperationDetail, OperationView } from '../../model/views';
import { NO_WAIT, stepLine, watch } from '../follow';
import { SINCE, UNTIL } from '../options';
import { fields, print, table, time } from '../output';

const pathOf = (id: string): string => `/operations/${segment('id', id)}`;

export function addOperationCommands(program: Command): void {
  const operation = program.command('operation').description('show, approve and stop what is running');

  operation
    .command('list')
    .description('list operations, the running ones first')
    .addOption(new Option('--running', 'the same as --state running').conflicts('state'))
    .option('--state <state>', 'only those that are running, done, failed or cancelled')
    .option('--type <workflow>', 'only this type, such as renewCertificates, with its scheduled runs')
    .option('--node <name>', 'only those about this node')
    .option('--proxy <fqdn>', 'only those about this proxy')
    .option('--cluster <name>', 'only those about this cluster')
    .option('--by <name>', 'only those that this token or person started')
    .option(...SINCE)
    .option(...UNTIL)
    .option('--limit <count>', 'how many to list', '50')
    .action(async ({ running, ...options }: { running?: boolean; limit: string }) => {
      const query = { ...options, ...(running && { state: 'running' }) };
      print(await readPages<OperationView>('/operations', query), (operations) =>
        table(
          ['ID', 'STATE', 'STARTED', 'BY', 'SUMMARY', 'WAITING ON', 'SHORTFALL'],
          operations.map((each) => [
            each.id,
            each.state,
            time(each.startedAt),
            each.startedBy ?? each.partOf,
            each.summary,
            each.waitingOn && describeWait(each.waitingOn),
            each.shortfall && cutShort(each.shortfall),
          ]),
        ),
      );
    });

  operation
    .command('show <id>')
    .description('show an operation, its steps and its outcome')
    .option('--wait', 'follow it to its end first, and exit 1 unless it is done')
    .option('--run <id>', 'an earlier operation that had this id; "operation list --json" has its run')
    .action(async (id: string, { wait, ...query }: { wait?: boolean }) => {
      const now = await callApi<OperationDetail>(
        'GET',
        `${pathOf(id)}?${String(new URLSearchParams(query))}`,
      );
      const shown = wait && now.state === 'running' ? await watch(now.id) : now;
      print(shown, describe);
      if (wait && shown.state !== 'done') process.exitCode = 1;
    });

  operation
    .command('approve <id>')
    .description('let an operation that waits for approval go on')
    .action(async (id: string) => {
      const approved = await callApi<Accepted>('POST', `${pathOf(id)}/approve`);
      print(approved, () => `Approved. Follow it with "beachhead operation show ${id} --wait".`);
    });

  operation
    .command('cancel <id>')
    .description('cancel an operation, which then undoes its work')
    .option(...NO_WAIT)
    .action(async (id: string, { wait }: { wait: boolean }) => {
      const asked = await callApi<Accepted>('POST', `${pathOf(id)}/cancel`);
      if (wait) print(await watch(asked.operation.id), ({ state }) => `${id} has ended: ${state}.`);
      else print(asked, () => `Asked ${id} to stop.`);
    });
}

function describe(operation: OperationDetail): string {
  const facts = fields({
    Id: operation.id,
    Summary: operation.summary,
    State: operation.state,
    Started: time(operation.startedAt),
    'Started by': operation.startedBy,
    'Part of': operation.partOf,
    Ended: time(operation.endedAt),
    'Temporal UI': operation.temporalUrl,
  });
  const { steps, error, shortfall, result } = operation;
  const ending = error?.message ?? shortfall;
  // The reason of the step that ended the operation is given once, at the end.
  const lines = steps.map((step) =>
    stepLine(
      step.state === 'failed' && ending?.includes(step.note ?? '') ? { ...step, note: undefined } : step,
    ),
  );
  const { warnings = [] } = (result ?? {}) as { warnings?: string[] };
  return [facts, lines.join('\n'), ending, warnings.map((each) => `Warning: ${each}`).join('\n')]
    .filter(Boolean)
    .join('\n\n');
}

function cutShort(text: string): string {
  return text.length > 80 ? `${text.slice(0, 79)}…` : text;
}
