import type { Command } from 'commander';
import { callApi, segment } from '../../client/api';
import { MAX_BYTES } from '../../model/limits';
import { decodeText } from '../../model/values/decoding';
import { print } from '../output';
import { askSecretly } from '../prompt';

export function addSecretCommands(program: Command): void {
  program
    .command('secret')
    .description('store secrets for workflows to name')
    .command('set <name>')
    .description('store a secret, read from standard input')
    .action(async (name: string) => {
      const path = `/secrets/${segment('name', name)}`;
      print(
        await callApi<{ name: string }>('PUT', path, { value: await readSecret() }),
        (stored) => `Stored ${stored.name}.`,
      );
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
