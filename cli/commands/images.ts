/** Commands for the images that sites run, and for upgrades to them. */
import type { Command } from 'commander';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { callApi, send } from '../../client/api';
import { BeachheadError } from '../../model/errors';
import type { ResultOf } from '../../model/operations/table';
import { formatBytes } from '../../model/values/text';
import type { ImageView } from '../../model/views';
import { NO_WAIT, runOperation } from '../follow';
import { print, table } from '../output';

export function addImageCommands(program: Command): void {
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
      await runOperation(
        'upgradeFleet',
        { ...terms, nodes: nodes.length > 0 ? nodes : undefined },
        { wait },
        describeUpgrade,
        ({ state, sites }) => state !== 'halted' && sites.every((each) => each.state !== 'failed'),
      );
    });
}

function describeUpgrade({ sites, images }: ResultOf<'upgradeFleet'>): string {
  if (sites.length === 0) return 'Nothing is behind.';
  const targets = Object.entries(images).map(
    ([role, reference]) => `The server's ${role} image is ${reference}.`,
  );
  const rows = sites.map((each) => [each.node, each.state, each.reason]);
  return [table(['NODE', 'RESULT', 'REASON'], rows), '', ...targets].join('\n');
}

async function buildImages(): Promise<string[]> {
  const { ensureImages } = await import('../../adapters/engine/image-build.js');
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
