import type { Command } from 'commander';
import { readPages } from '../../client/pages';
import type { AuditedChange, AuditView } from '../../model/fleet/audit';
import { SINCE, UNTIL } from '../options';
import { print, table, time } from '../output';

export function addAuditCommand(program: Command): void {
  program
    .command('audit')
    .description('list who did what, the newest first')
    .option('--subject <name>', 'only about this node, proxy, cluster, token, secret or operation')
    .option('--actor <name>', 'only by this token or person')
    .option(...SINCE)
    .option(...UNTIL)
    .option('--limit <count>', 'how many entries to list', '50')
    .action(async (options: { limit: string }) => {
      print(await readPages<AuditView>('/audit', options), describe);
    });
}

function describe(entries: AuditView[]): string {
  const [head = '', ...rows] = table(
    ['TIME', 'TOKEN', 'FROM', 'REQUEST', 'SUBJECT', 'STATUS', 'OPERATION'],
    entries.map((each) => [
      time(each.at),
      each.token,
      each.address,
      each.request.replace('/api/v1', ''),
      each.subject,
      each.status,
      each.operationState ? `${each.operation ?? ''} (${each.operationState})` : each.operation,
    ]),
  ).split('\n');
  return [head, ...entries.flatMap((entry, index) => [rows[index], ...detailsOf(entry)])].join('\n');
}

function detailsOf({ sites = [], changes = [], omitted }: AuditView): string[] {
  return [
    ...(sites.length > 0 ? [`sites: ${sites.join(', ')}`] : []),
    ...changes.map(describeChange),
    ...(omitted ? [`and ${omitted} more; --subject shows all of one site's`] : []),
    // A value that holds a line end must not pass for an entry of its own.
  ].map((line) => `    ${line.replace(/\s+/g, ' ')}`);
}

function describeChange({ subject, field, before, after }: AuditedChange): string {
  const values =
    (before ?? after) === undefined ? 'changed' : `${before ?? '(none)'} -> ${after ?? '(none)'}`;
  return `${subject === undefined ? '' : `${subject} `}${field}: ${values}`;
}
