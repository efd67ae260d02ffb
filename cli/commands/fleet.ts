/** Commands for what belongs to the whole fleet: its stored secrets, its images, and upgrades to those. */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import type { Command } from 'commander';
import { BeachheadError } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { decodeText, formatBytes } from '../../model/text';
import type { UpgradeResult } from '../../model/upgrade';
import type { ImageView } from '../../model/views';
import { callApi, segment, send } from '../api-client';
import { conclude, NO_WAIT } from '../follow';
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
    .command('push [archive...]')
    .description(
      "put images in the store, for sites without a registry; with no archive, build this release's",
    )
    .action(async (archives: string[]) => {
      const pushed: ImageView[] = [];
      for (const path of archives.length > 0 ? archives : await buildImages()) {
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

  program
    .command('upgrade [node...]')
    .description("bring node workers and proxies to the server's images: a canary, and then waves")
    .option('--all', 'every node')
    .option('--selector <terms>', 'the nodes that have these labels, or a proxy that does')
    .option('--only <role>', 'just the "node" workers, or just each "proxy"')
    .option('--canary <node>', 'the node to go first')
    .option('--wave <count>', 'how many nodes go at once after that (default: 10)')
    .option('--dry-run', 'list the nodes that are behind, and change nothing')
    .option(...NO_WAIT)
    .action(async (nodes: string[], { wait, ...terms }: { wait: boolean }) => {
      await conclude<UpgradeResult>(
        await callApi('POST', '/upgrades', { ...terms, nodes: nodes.length > 0 ? nodes : undefined }),
        { wait },
        ({ sites }) =>
          table(
            ['NODE', 'RESULT', 'REASON'],
            sites.map((each) => [each.node, each.state, each.reason]),
            'Nothing is behind.',
          ),
        ({ state, sites }) => state !== 'halted' && sites.every((each) => each.state !== 'failed'),
      );
    });
}

async function buildImages(): Promise<string[]> {
  const { ensureImages } = await import('../../scripts/src/images.js');
  return Object.values(await ensureImages()).map(({ archive }) => archive);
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
