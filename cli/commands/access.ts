import { Option, type Command } from 'commander';
import { callApi } from '../../client/api';
import type { TokenView } from '../../model/fleet/access';
import { segment } from '../../model/operations/routes';
import { print, table, tell, time } from '../output';

interface TokenOptions {
  role?: string;
  readOnly?: boolean;
  selector?: string;
  ttl?: string;
}

export function addAccessCommands(program: Command): void {
  const token = program.command('token').description('make and revoke API tokens');

  token
    .command('create <name>')
    .description('make a token, and print it')
    .option(
      '--role <role>',
      'admin (the default); operator, which does the daily work and gets no key; viewer, which only reads; or uploader, which only publishes boot files',
    )
    .addOption(
      new Option('--read-only', 'the same as --role read-only, the earlier name of viewer').conflicts('role'),
    )
    .option('--selector <labels>', 'confine it to the sites with these labels, as in region=north')
    .option('--ttl <duration>', 'how long it works, such as 8h or 90d (default: until it is revoked)')
    .action(async (name: string, { role, readOnly, selector, ttl }: TokenOptions) => {
      const made = await callApi<{ token: string }>('POST', '/tokens', {
        name,
        role: readOnly ? 'read-only' : role,
        selector,
        ttl,
      });
      print(made, () => made.token);
      tell('It is shown only this once.');
    });

  token
    .command('list')
    .description('list tokens, and the people who are signed in by single sign-on')
    .action(async () => {
      print(await callApi<TokenView[]>('GET', '/tokens'), (tokens) =>
        table(
          ['NAME', 'ROLE', 'MADE', 'EXPIRES', 'SELECTOR'],
          tokens.map((each) => [
            each.name,
            each.role,
            time(each.createdAt),
            time(each.expiresAt),
            each.selector,
          ]),
        ),
      );
    });

  token
    .command('revoke <name>')
    .description(
      "end a token at once, with the sign-ins that were made with it, or end all of a person's sign-ins",
    )
    .action(async (name: string) => {
      print(
        await callApi<{ name: string }>('DELETE', `/tokens/${segment('name', name)}`),
        (gone) => `Revoked ${gone.name}.`,
      );
    });
}
