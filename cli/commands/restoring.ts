/** Commands about backups and restores that ask the running server. */
import type { Command } from 'commander';
import { callApi } from '../../client/api';
import { describeUnknown, type Resumption, type UnknownSite } from '../../model/fleet/restore';
import { NO_WAIT, runOperation } from '../follow';
import { warnOfUnreadable } from '../health';
import { print, warn } from '../output';

export function addResumeCommand(server: Command): void {
  server
    .command('resume')
    .description('end the hold after a restore, without waiting for more nodes')
    .action(async () => {
      const result = await callApi<Resumption>('POST', '/server/resume');
      warn(result.warnings);
      print(result, ({ resumed }) => (resumed ? 'The hold has ended.' : 'The server is not on hold.'));
    });
}

export function addBackupNowCommand(server: Command): void {
  server
    .command('backup-now')
    .description('have the running server take one of its scheduled backups now')
    .option(...NO_WAIT)
    .action(async (options: { wait: boolean }) => {
      await runOperation(
        'backUpServer',
        {},
        options,
        ({ objects, file, destination }) =>
          `Wrote ${objects} objects into ${file} in ${destination}, and read them back.`,
      );
    });
}

export function addNodeAdoption(node: Command): void {
  node
    .command('adopt <name>')
    .description('put a node that is listed as unknown on record, with the key that it has')
    .option(...NO_WAIT)
    .action(async (name: string, options: { wait: boolean }) => {
      await runOperation(
        'adoptNode',
        { name },
        options,
        (result) => `${result.name} is adopted. Its proxies are listed as unknown once it has checked in.`,
      );
    });
}

export function addProxyAdoption(proxy: Command): void {
  proxy
    .command('adopt <fqdn>')
    .description('put a proxy that is listed as unknown on record, as it runs')
    .option(...NO_WAIT)
    .action(async (fqdn: string, options: { wait: boolean }) => {
      await runOperation(
        'adoptProxy',
        { fqdn },
        options,
        (result) => `${result.fqdn} is adopted, on ${result.node ?? ''}.`,
      );
    });
}

/** Returns the unknown sites of one kind, and prints on standard error how to adopt each. */
export async function reportUnknown(kind: UnknownSite['kind']): Promise<UnknownSite[]> {
  await warnOfUnreadable(kind);
  const unknown = (await callApi<UnknownSite[]>('GET', '/unknown')).filter((each) => each.kind === kind);
  warn(unknown.map(describeUnknown));
  return unknown;
}
