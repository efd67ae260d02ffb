import type { Command } from 'commander';
import type { z } from 'zod';
import type { SnapshotRequest } from '../../adapters/boot/snapshot';
import { callApi, send } from '../../client/api';
import { syncRequest, type storedTree } from '../../model/boot/sync';
import { invalid } from '../../model/errors';
import type { ResultOf } from '../../model/operations/table';
import { parseInput } from '../../model/values/parse';
import { countOf, formatBytes } from '../../model/values/text';
import { NO_WAIT, runOperation } from '../follow';
import { collect, readCaFile } from '../options';
import { size, table, tell, warn } from '../output';

interface SyncOptions {
  wait: boolean;
  tree?: string;
  allow?: string[];
  url?: string;
  ca?: string;
  proxy?: string[];
  serverName?: string[];
  force?: boolean;
  trigger?: boolean;
}

export function addCobblerCommands(program: Command): void {
  program
    .command('cobbler')
    .description("bring Cobbler's boot files to the proxies")
    .command('sync')
    .description("publish a tree, run Cobbler's sync, or with neither distribute the newest snapshot again")
    .option(
      '--proxy <fqdn>',
      'bring it to this proxy now; the others follow by themselves; may be repeated',
      collect,
    )
    .option(
      '--server-name <name>',
      "a further name or address to replace with each proxy's; may be repeated",
      collect,
    )
    .option('--concurrency <count>', 'how many proxies fetch at once (default: 20)')
    .option('--now', "do not wait for sites' windows")
    .option('--within <duration>', 'when to stop waiting, and report who is behind (default: 1h)')
    .option(...NO_WAIT)
    .optionsGroup("On Cobbler's machine:")
    .option('--tree <dir>', 'the TFTP tree to upload, such as /srv/tftpboot')
    .option(
      '--allow <dir>',
      'follow links that lead out of the tree into this folder; may be repeated',
      collect,
    )
    .option('--force', 'publish a tree that looks half-built')
    .option('--trigger', "for Cobbler's trigger: a sync has just ended")
    .optionsGroup('From anywhere:')
    .option('--url <url>', "Cobbler's address; its sync is run, and its trigger uploads the tree")
    .option('--user <user>', 'its user (default: cobbler)')
    .option('--password-secret <name>', "the stored secret with that user's password (default: cobbler)")
    .option('--ca <file>', 'its private CA')
    .action(async ({ wait, tree, allow = [], ca, proxy, serverName, ...plain }: SyncOptions) => {
      if (tree === undefined && allow.length > 0) throw invalid('allow: has no use without --tree');
      const body = {
        ...plain,
        fqdns: proxy,
        serverNames: serverName,
        ca: ca && (await readCaFile('ca', ca)),
      };
      const snapshot = tree === undefined ? undefined : await upload({ ...plain, tree, allow }, body);
      await runOperation('cobblerSync', { ...body, snapshot }, { wait }, describeResult);
    });
}

async function upload(order: SnapshotRequest, request: object): Promise<string> {
  const { takeSnapshot } = await import('../../adapters/boot/snapshot.js');
  const { unpackManifest } = await import('../../adapters/boot/manifests.js');
  // Validate the options first, so that a mistyped flag is not reported only after a long upload.
  parseInput(syncRequest, { ...request, snapshot: '0'.repeat(64) });

  const stored = await callApi<z.output<typeof storedTree>>('GET', '/boot-files');
  const held = new Set(stored.blobs);
  const newest = stored.snapshot !== undefined && held.has(stored.snapshot) ? stored.snapshot : undefined;
  const published =
    newest === undefined ? undefined : unpackManifest(await send('GET', `/boot-files/${newest}`));
  const put = (digest: string, content: Buffer): Promise<unknown> =>
    send('PUT', `/boot-files/${digest}`, { content, size: content.length });

  const { snapshot, uploadedBytes, warnings } = await takeSnapshot(order, { held, put }, published);
  warn(warnings);
  tell(uploadedBytes === 0 ? 'The store has this tree already.' : `Uploaded ${formatBytes(uploadedBytes)}.`);
  return snapshot;
}

function describeResult({ snapshot, files, bytes, proxies }: ResultOf<'cobblerSync'>): string {
  const rows = proxies.map((each) => [
    each.fqdn,
    each.state,
    each.files,
    size(each.bytes),
    each.seconds === undefined ? undefined : `${each.seconds.toFixed(1)}s`,
    each.reason,
  ]);
  const tree = `The newest snapshot is ${snapshot.slice(0, 12)}: ${formatBytes(bytes)} in ${countOf(files, 'file')}.`;
  return rows.length === 0
    ? tree
    : `${tree}\n\n${table(['FQDN', 'STATE', 'FILES', 'FETCHED', 'TIME', 'WHY'], rows)}`;
}
