/** The `proxy` commands that act on the caches of one proxy or many. */
import type { Command } from 'commander';
import type { ResultOf } from '../../model/operations/table';
import { NO_WAIT, runOperation } from '../follow';
import { collect } from '../options';
import { size, table } from '../output';

interface JobOptions {
  wait: boolean;
  repo?: string[];
  file?: string[];
  image?: string[];
  arch?: string[];
}

export function addCacheCommands(proxy: Command): void {
  withTargets(proxy.command('warm [fqdn...]'))
    .description(
      'fill caches with the newest packages, container images or boot images, before they are needed',
    )
    .option('--repo <url>', 'an rpm or flat apt repository, or .../dists/SUITE; may be repeated', collect)
    .option('--file <url>', 'a Saltboot image, or a file under /os-images or /tftp; may be repeated', collect)
    .option('--image <reference>', 'an image of a mirrored registry; may be repeated', collect)
    .option('--arch <name>', 'only this architecture; may be repeated', collect)
    .option('--token-secret <name>', 'the stored secret with a channel token, or with USER:PASSWORD')
    .option('--within <duration>', 'when to stop, and report what is not ready (default: 7d)')
    .option('--now', "do not wait for sites' windows; their bandwidth caps still hold")
    .option('--dry-run', 'only state the bytes')
    .action(async (fqdns: string[], options: JobOptions) => {
      await runOperation('warmProxies', fieldsOf(fqdns, options), options, describeWarming);
    });

  withTargets(proxy.command('purge [fqdn...]'))
    .description('drop all that caches hold, or a part')
    .option('--path <path>', 'only this file, or what is in this folder: a path or a URL')
    .action(async (fqdns: string[], options: JobOptions) => {
      await runOperation('purgeProxies', fieldsOf(fqdns, options), options, describePurge);
    });
}

function withTargets(command: Command): Command {
  return command
    .option('--all', 'every proxy')
    .option('--selector <labels>', 'the proxies with these labels, as in region=north,tier!=test')
    .option(...NO_WAIT);
}

function fieldsOf(fqdns: string[], { repo, file, image, arch, ...rest }: JobOptions): object {
  return {
    ...rest,
    wait: undefined,
    fqdns: fqdns.length > 0 ? fqdns : undefined,
    repos: repo,
    files: file,
    images: image,
    architectures: arch,
  };
}

function describeWarming({ proxies }: ResultOf<'warmProxies'>): string {
  return table(
    ['FQDN', 'STATE', 'FILES', 'SIZE', 'FETCHED', 'MISSING', 'WHY'],
    proxies.map((each) => [
      each.fqdn,
      each.state,
      each.files,
      ...[each.bytes, each.fetchedBytes, each.missingBytes].map(size),
      each.reason,
    ]),
  );
}

function describePurge({ proxies }: ResultOf<'purgeProxies'>): string {
  return table(
    ['FQDN', 'STATE', 'FILES', 'FREED', 'WHY'],
    proxies.map((each) => [each.fqdn, each.state, each.files, size(each.bytes), each.reason]),
  );
}
