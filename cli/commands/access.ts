import { Option, type Command } from 'commander';
import { callApi, segment } from '../../client/api';
import type { TokenView } from '../../model/fleet/access';
import { print, table, tell, time } from '../output';

export function addAccessCommands(program: Command): void {
  const token = program.command('token').description('make and revoke API tokens');

  token
    .command('create <name>')
    .description('make a token, and print it')
    .option(
      '--role <role>',
      'admin (the default); read-only, which changes nothing and fetches no secret; or uploader, which only publishes boot files',
    )
    .addOption(new Option('--read-only', 'the same as --role read-only').conflicts('role'))
    .action(async (name: string, { role, readOnly }: { role?: string; readOnly?: boolean }) => {
      const made = await callApi<{ token: string }>('POST', '/tokens', {
        name,
        role: readOnly ? 'read-only' : role,
      });
      print(made, () => made.token);
      tell('It is shown only this once.');
    });

  token
    .command('list')
    .description('list tokens')
    .action(async () => {
      print(await callApi<TokenView[]>('GET', '/tokens'), (tokens) =>
        table(
          ['NAME', 'ROLE', 'MADE'],
          tokens.map((each) => [each.name, each.role, time(each.createdAt)]),
        ),
      );
    });

  token
    .command('revoke <name>')
    .description('end a token at once, and the sign-ins that were made with it')
    .action(async (name: string) => {
      print(
        await callApi<{ name: string }>('DELETE', `/tokens/${segment('name', name)}`),
        (gone) => `Revoked ${gone.name}.`,
      );
    });
}
