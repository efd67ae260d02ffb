import type { Command } from 'commander';
import { callApi } from '../../client/api';
import { describeUsers, type SecretView } from '../../model/fleet/secrets';
import { MAX_BYTES } from '../../model/limits';
import { segment } from '../../model/operations/routes';
import { decodeText } from '../../model/values/decoding';
import { print, table, time } from '../output';
import { askSecretly } from '../prompt';

const USERS_SHOWN = 3;

const pathOf = (name: string): string => `/secrets/${segment('name', name)}`;

export function addSecretCommands(program: Command): void {
  const secret = program.command('secret').description('store secrets for workflows to name');

  secret
    .command('set <name>')
    .description('store a secret, read from standard input')
    .action(async (name: string) => {
      print(
        await callApi<{ name: string }>('PUT', pathOf(name), { value: await readSecret() }),
        (stored) => `Stored ${stored.name}.`,
      );
    });

  secret
    .command('list')
    .description('list secrets and what uses them, without their values')
    .action(async () => {
      print(await callApi<SecretView[]>('GET', '/secrets'), (secrets) =>
        table(
          ['NAME', 'STORED', 'USED BY'],
          secrets.map(({ name, storedAt, usedBy }) => [
            name,
            time(storedAt),
            describeUsers(usedBy, USERS_SHOWN) || undefined,
          ]),
          'No secrets. Store one with "beachhead secret set NAME".',
        ),
      );
    });

  secret
    .command('remove <name>')
    .description('remove a secret that nothing uses')
    .action(async (name: string) => {
      print(await callApi<{ name: string }>('DELETE', pathOf(name)), (removed) => `Removed ${removed.name}.`);
    });
}

/** A secret is never an argument, where a process list would show it. */
async function readSecret(): Promise<string> {
  if (!process.stdin.isTTY) {
    const { readCapped } = await import('../../adapters/system/streams.js');
    return decodeText(await readCapped(process.stdin, MAX_BYTES.secret, 'The secret'), 'secret').replace(
      /\n$/,
      '',
    );
  }
  const [secret = ''] = await askSecretly('Type the secret, which will not be shown, and press Enter.');
  return secret;
}
