/** Commands for what belongs to the whole fleet: its stored secrets and images. */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import type { Command } from 'commander';
import { BeachheadError } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { decodeText, formatBytes } from '../../model/text';
import type { ImageView } from '../../model/views';
import { callApi, segment, send } from '../api-client';
import { print, table, tell } from '../output';

export function addFleetCommands(program: Command): void {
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

  const image = program.command('image').description('manage the images that sites run');

  image
    .command('push <archive...>')
    .description('put image archives in the store, for sites without a registry')
    .action(async (archives: string[]) => {
      const pushed: ImageView[] = [];
      for (const path of archives) {
        const file = await stat(path).catch(() => undefined);
        if (!file?.isFile()) throw new BeachheadError('InvalidInput', `archive: ${path} is not a file`);
        const answer = await send('POST', '/images', { content: createReadStream(path), size: file.size });
        pushed.push(JSON.parse(answer.toString()) as ImageView);
      }
      print(pushed, describeImages);
    });

  image
    .command('list')
    .description('list the images that sites get')
    .action(async () => {
      print(await callApi<ImageView[]>('GET', '/images'), describeImages);
    });
}

function describeImages(images: ImageView[]): string {
  const rows = images.map(({ role, reference, source, size }) => [
    role,
    reference,
    source,
    size && formatBytes(size),
  ]);
  return table(['ROLE', 'IMAGE', 'FROM', 'SIZE'], rows);
}

/** A secret is never an argument, where a process list would show it. */
async function readSecret(): Promise<string> {
  if (!process.stdin.isTTY) {
    const { readCapped } = await import('../../adapters/streams.js');
    return decodeText(await readCapped(process.stdin, MAX_BYTES.secret, 'The secret')).replace(/\n$/, '');
  }
  tell('Type the secret, which will not be shown, and press Enter.');
  const unseen = new Writable({
    write: (_chunk, _encoding, done): void => {
      done();
    },
  });
  const prompt = createInterface({ input: process.stdin, output: unseen, terminal: true });
  return prompt.question('').finally(() => {
    prompt.close();
  });
}
