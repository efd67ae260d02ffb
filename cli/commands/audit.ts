import type { Command } from 'commander';
import { callApi } from '../../client/api';
import type { AuditEntry } from '../../model/fleet/audit';
import { print, table, time } from '../output';

export function addAuditCommand(program: Command): void {
  program
    .command('audit')
    .description('list who did what, the newest first')
    .option('--limit <count>', 'how many entries to list', '50')
    .action(async ({ limit }: { limit: string }) => {
      print(await callApi<AuditEntry[]>('GET', `/audit?limit=${encodeURIComponent(limit)}`), (entries) =>
        table(
          ['TIME', 'TOKEN', 'FROM', 'REQUEST', 'SUBJECT', 'STATUS', 'OPERATION'],
          entries.map((each) => [
            time(each.at),
            each.token,
            each.address,
            each.request.replace('/api/v1', ''),
            each.subject,
            each.status,
            each.operation,
          ]),
        ),
      );
    });
}
