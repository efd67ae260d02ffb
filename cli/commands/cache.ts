/** The `proxy` commands that act on the caches of one proxy or many. */
import type { Command } from 'commander';
import type { PurgeResult, WarmResult } from '../../model/proxy-jobs';
import type { Accepted } from '../../model/views';
import { callApi } from '../api-client';
import { conclude, NO_WAIT } from '../follow';
import { collect } from '../options';
import { size, table } from '../output';

interface JobOptions {
  wait: boolean;
  repo?: string[];
  arch?: string[];
}

export function addCacheCommands(proxy: Command): void {
  withTargets(proxy.command('warm [fqdn...]'))
    .description('fill caches with the newest packages, ahead of a patch window')
    .requiredOption(
      '--repo <url>',
      'an rpm or flat apt repository, or .../dists/SUITE; may be repeated',
      collect,
    )
    .option('--arch <name>', 'only this architecture; may be repeated', collect)
    .option('--token-secret <name>', 'the stored secret with a channel token, or with USER:PASSWORD')
    .option('--within <duration>', 'when to stop, and report what is not ready (default: 7d)')
    .option('--now', "do not wait for sites' windows; their bandwidth caps still hold")
    .option('--dry-run', 'only state the bytes')
    .action(async (fqdns: string[], options: JobOptions) => {
      const started = await start('/warmings', fqdns, options);
      await conclude<WarmResult>(started, options, describeWarming, ({ proxies, dryRun }) =>
        proxies.every(({ state }) => state === 'ready' || (dryRun && state === 'incomplete')),
      );
    });

  withTargets(proxy.command('purge [fqdn...]'))
    .description('drop all that caches hold, or a part')
    .option('--path <path>', 'only this file, or what is in this folder: a path or a URL')
    .action(async (fqdns: string[], options: JobOptions) => {
      const started = await start('/purges', fqdns, options);
      await conclude<PurgeResult>(started, options, describePurge, ({ proxies }) =>
        proxies.every(({ state }) => state === 'purged'),
      );
    });
}

function withTargets(command: Command): Command {
  return command
    .option('--all', 'every proxy')
    .option('--selector <labels>', 'the proxies with these labels, as in region=north,tier!=test')
    .option(...NO_WAIT);
}

function start(path: string, fqdns: string[], { repo, arch, ...rest }: JobOptions): Promise<Accepted> {
  const body = {
    ...rest,
    wait: undefined,
    fqdns: fqdns.length > 0 ? fqdns : undefined,
    repos: repo,
    architectures: arch,
  };
  return callApi('POST', path, body);
}

function describeWarming({ proxies }: WarmResult): string {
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

function describePurge({ proxies }: PurgeResult): string {
  return table(
    ['FQDN', 'STATE', 'FILES', 'FREED', 'WHY'],
    proxies.map((each) => [each.fqdn, each.state, each.files, size(each.bytes), each.reason]),
  );
}
