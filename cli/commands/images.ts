/** Commands for the images that sites run, and for upgrades to them. */
import type { Command } from 'commander';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { callApi, send } from '../../client/api';
import { invalid } from '../../model/errors';
import { architectureOf, droppedPlatforms } from '../../model/fleet/image-push';
import type { ResultOf } from '../../model/operations/table';
import { formatBytes } from '../../model/values/text';
import type { ImageView } from '../../model/views';
import { NO_WAIT, runOperation } from '../follow';
import { collect } from '../options';
import { print, table, warn } from '../output';

interface BuildOptions {
  platform?: string[];
  rebuild?: boolean;
}

export function addImageCommands(program: Command): void {
  const image = program.command('image').description('manage the images that sites run');

  image
    .command('push [archive...]')
    .description(
      "put images in the store, for sites without a registry; with no archive, build this release's",
    )
    .option('--platform <os/arch>', 'build for linux/amd64 or linux/arm64 too; may be repeated', collect)
    .option('--rebuild', "build again, with the base's newest security updates")
    .action(async (archives: string[], options: BuildOptions) => {
      if (archives.length > 0 && (options.platform ?? options.rebuild))
        throw invalid('archive: is pushed as it is; leave out --platform and --rebuild');
      const before = await callApi<ImageView[]>('GET', '/images');
      const pushed = new Map<string, ImageView>();
      for (const path of archives.length > 0 ? archives : await buildImages(before, options)) {
        const view = await upload(path);
        pushed.set(view.role, view);
      }
      const others = archives.length > 0 ? [] : before.filter(({ role }) => !pushed.has(role));
      const shown = [...others, ...pushed.values()].sort((a, b) => a.role.localeCompare(b.role));
      warn(droppedPlatforms(before, shown));
      const same = shown.every((each) => before.some((held) => isDeepStrictEqual(held, each)));
      print(shown, (images) => describeImages(images) + (same ? '\n\nThe server had these already.' : ''));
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

async function buildImages(
  held: ImageView[],
  { platform = [], rebuild = false }: BuildOptions,
): Promise<string[]> {
  const architectures = platform.flatMap((each) => each.split(',')).map(architectureOf);
  const { buildMissing } = await import('../../adapters/engine/image-build.js');
  return (await buildMissing(held, { architectures, rebuild })).map(({ archive }) => archive);
}

async function upload(path: string): Promise<ImageView> {
  const file = await stat(path).catch(() => undefined);
  if (!file?.isFile()) throw invalid(`archive: ${path} is not a file`);
  return JSON.parse(
    String(await send('POST', '/images', { content: createReadStream(path), size: file.size })),
  ) as ImageView;
}

function describeImages(images: ImageView[]): string {
  const rows = images.map(({ role, reference, source, size, platforms }) => [
    role,
    reference,
    source,
    size && formatBytes(size),
    platforms?.join(', '),
  ]);
  return table(['ROLE', 'IMAGE', 'FROM', 'SIZE', 'PLATFORMS'], rows);
}
