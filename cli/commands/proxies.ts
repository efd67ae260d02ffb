import type { Command } from 'commander';
import { chmod, stat, writeFile } from 'node:fs/promises';
import { callApi, send } from '../../client/api';
import { startOperation } from '../../client/operations';
import { BeachheadError, messageOf } from '../../model/errors';
import { segment } from '../../model/operations/routes';
import type { ResultOf } from '../../model/operations/table';
import { SETTING_ENTRIES } from '../../model/proxies/setting-schemas';
import type { Client } from '../../model/proxies/status';
import type { ContainerChange } from '../../model/sites/engine';
import { countOf, formatBytes, formatTime } from '../../model/values/text';
import type { ListedProxy, ProxyDetail } from '../../model/views';
import { conclude, NO_WAIT, runOperation } from '../follow';
import { describeHealth, healthCell, reasonCell } from '../health';
import { fields, pairs, print, table, time, warn } from '../output';
import { bodyFrom, withSettings, type SettingOptions } from '../proxy-settings';
import { tarballFrom } from '../stock-proxy';
import { addCacheCommands } from './cache';
import { addProxyAdoption, reportUnknown } from './restoring';

const pathOf = (fqdn: string): string => `/proxies/${segment('fqdn', fqdn)}`;

export function addProxyCommands(program: Command): void {
  const proxy = program.command('proxy').description('add, change and remove package proxies');

  withSettings(proxy.command('add <fqdn>'))
    .description('onboard a proxy: on a node, or to a tarball that you run yourself')
    .action(async (fqdn: string, options: SettingOptions) => {
      await runOperation('onboardProxy', { fqdn, ...(await bodyFrom(options)) }, options, describeResult);
    });

  withSettings(proxy.command('set <fqdn>'))
    .description("change a proxy's settings or, with no flags, move it to the server's image")
    .action(async (fqdn: string, options: SettingOptions) => {
      await runOperation('updateProxy', { fqdn, ...(await bodyFrom(options)) }, options, describeResult);
    });

  withSettings(proxy.command('import <source>'))
    .description("take over a stock proxy, from ssh://HOST, from mgrpxy's folder, or from Uyuni's tarball")
    .action(async (source: string, options: SettingOptions) => {
      const tarball = (await tarballFrom(source)).toString('base64');
      const body = { tarball, ...(await bodyFrom(options)) };
      const started = await startOperation('importProxy', body);
      warn(started.warnings);
      await conclude<'importProxy'>(started, options, describeResult);
    });

  proxy
    .command('list')
    .description('list proxies')
    .action(async () => {
      const unknown = await reportUnknown('proxy');
      print(await callApi<ListedProxy[]>('GET', '/proxies'), (proxies) =>
        table(
          ['FQDN', 'STATE', 'HEALTH', 'NODE', 'PARENT', 'LABELS', 'REASON'],
          [
            ...proxies.map((each) => [
              each.fqdn,
              each.state,
              healthCell(each),
              each.node,
              each.server,
              pairs(each.labels),
              reasonCell(each),
            ]),
            ...unknown.map((each) => [each.name, 'unknown', 'unknown', each.node, undefined, undefined, '']),
          ],
          'No proxies yet. Add one with "beachhead proxy add FQDN --server PARENT".',
        ),
      );
    });

  proxy
    .command('show <fqdn>')
    .description("show a proxy's settings, its parent's state, and how its cache is doing")
    .action(async (fqdn: string) => {
      print(await callApi<ProxyDetail>('GET', `${pathOf(fqdn)}/status`), describeProxy);
    });

  proxy
    .command('clients <fqdn>')
    .description('list the machines that use a proxy')
    .action(async (fqdn: string) => {
      print(await callApi<Client[]>('GET', `${pathOf(fqdn)}/clients`), (clients) =>
        table(
          ['ADDRESS', 'LAST CONTACT', 'SALT'],
          clients.map((each) => [each.address, time(each.lastContact), each.salt ? 'yes' : 'no']),
          'No clients yet. "beachhead proxy client-setup" prints a script for them.',
        ),
      );
    });

  proxy
    .command('client-setup <fqdn>')
    .description('print a script that points a client at a proxy')
    .action(async (fqdn: string) => {
      print(await callApi<{ script: string }>('GET', `${pathOf(fqdn)}/client-setup`), ({ script }) =>
        script.trimEnd(),
      );
    });

  addCacheCommands(proxy);
  addProxyAdoption(proxy);

  proxy
    .command('config <fqdn>')
    .description("save a proxy's configuration tarball, which holds its private key")
    .requiredOption('-o, --output <file>', 'where to write it, or - for standard output')
    .action(async (fqdn: string, { output: file }: { output: string }) => {
      const tarball = await send('GET', `${pathOf(fqdn)}/config`);
      if (file === '-') return void process.stdout.write(tarball);
      await writePrivately(file, tarball);
      print(
        { file, size: tarball.length },
        () => `Wrote ${file}. Keep it private: it is the proxy's whole identity.`,
      );
      return undefined;
    });

  proxy
    .command('remove <fqdn>')
    .description('remove a proxy, with its container and cache')
    .option(...NO_WAIT)
    .action(async (fqdn: string, options: { wait: boolean }) => {
      await runOperation('removeProxy', { fqdn }, options, (result) => `${result.fqdn} is removed.`);
    });
}

async function writePrivately(file: string, content: Buffer): Promise<void> {
  try {
    // The mode applies only to a new file, and an old one may be readable by all.
    if ((await stat(file).catch(() => undefined))?.isFile()) await chmod(file, 0o600);
    await writeFile(file, content, { mode: 0o600 });
  } catch (error) {
    throw new BeachheadError('InvalidInput', `output: cannot write ${file} (${messageOf(error)})`);
  }
}

function describeProxy({ status, ...view }: ProxyDetail): string {
  const settings = fields({
    FQDN: view.fqdn,
    State: view.state,
    Node: view.node,
    Parent: `${view.server}${view.uyuni ? ' (under Uyuni)' : ''}`,
    Ports: [
      `${view.httpPort} (HTTP)`,
      view.tls !== 'none' && `${view.httpsPort} (HTTPS)`,
      view.salt && '4505, 4506 (Salt)',
      view.ssh && `${view.sshPort} (Salt SSH)`,
      view.tftp && '69/udp (TFTP)',
    ]
      .filter(Boolean)
      .join(', '),
    TLS: view.tls,
    Subject: view.tls === 'generated' ? pairs(view.subject) : undefined,
    Certificate: view.fingerprint && `sha256:${view.fingerprint}`,
    'Cache limit': `${view.maxCacheMb} MB`,
    'Serves offline': `for ${view.offline}`,
    ...titledSettingsOf(view),
    Image: view.image,
  });
  if (!status) return [settings, describeHealth(view), 'No container has reported yet.'].join('\n\n');
  const { hitRate, hits, misses, bootFiles } = status;
  const facts = fields({
    'Last contact': `${time(status.lastContact) ?? ''}${status.online ? '' : '; it does not answer now'}`,
    'Parent state': status.parent.problem ?? 'reachable',
    'Hit rate':
      hitRate === undefined
        ? 'no requests yet'
        : `${(100 * hitRate).toFixed(1)}% (${hits} of ${hits + misses})`,
    'Bytes saved': formatBytes(status.savedBytes),
    'Cache use': `${formatBytes(status.cacheBytes)} in ${countOf(status.cacheFiles, 'file')}`,
    Clients: status.clients,
    'Boot files': bootFiles
      ? `${bootFiles.files}, of the snapshot ${bootFiles.snapshot.slice(0, 12)}, since ${formatTime(bootFiles.since)}`
      : view.tftp
        ? { sync: 'none yet', parent: 'from its parent, on demand' }[view.tftpFrom]
        : undefined,
  });
  const others = status.problems.filter((each) => !view.problems.some(({ reason }) => reason.includes(each)));
  return [settings, describeHealth(view), facts, ...others].join('\n\n');
}

function titledSettingsOf(view: Record<string, unknown>): Record<string, string | undefined> {
  const shown = (value: unknown): string | undefined => {
    if (Array.isArray(value)) return value.join(', ');
    return typeof value === 'object'
      ? pairs(value as Record<string, string>)
      : (value as string | undefined)?.toString();
  };
  return Object.fromEntries(
    SETTING_ENTRIES.flatMap(([name, { title }]) => (title ? [[title, shown(view[name])]] : [])),
  );
}

const CONTAINER_CHANGES: Partial<Record<ContainerChange, string>> = {
  created: 'Its container was created.',
  replaced: 'Its container was replaced.',
  started: 'Its container was not running, and was started.',
};

function describeResult(result: ResultOf<'updateProxy'>): string {
  const { fqdn, node, changed, state, nextSteps } = result;
  const [scheme, port] =
    result.fingerprint === undefined ? ['http', result.httpPort] : ['https', result.httpsPort];
  const address = new URL(`${scheme}://${fqdn}:${port}`).origin;
  const outcome =
    node === undefined
      ? `The tarball of ${fqdn} is ready. Save it with "beachhead proxy config ${fqdn} -o FILE".`
      : state === 'ready'
        ? `${address} is serving on ${node}.`
        : `${fqdn} is not running on ${node} yet.`;
  const { previousImage, image = '', container, tarballFrom } = result;
  const moved =
    previousImage === undefined ? [] : [`Its image has changed from ${previousImage} to ${image}.`];
  // An older node does not say what it did, and may have made the container anew.
  const unchanged = tarballFrom && !container ? 'No setting has changed.' : 'Nothing to change.';
  return [
    changed ? outcome : `${unchanged} ${outcome}`,
    container && CONTAINER_CHANGES[container],
    ...moved,
    ...nextSteps,
  ]
    .filter(Boolean)
    .join('\n');
}
