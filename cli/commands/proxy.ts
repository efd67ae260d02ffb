import { chmod, stat, writeFile } from 'node:fs/promises';
import type { Command } from 'commander';
import { BeachheadError, messageOf } from '../../model/errors';
import type { Accepted, ProxyResult, ProxyView, RemovalResult } from '../../model/views';
import { callApi, segment, send } from '../api-client';
import { conclude, NO_WAIT } from '../follow';
import { fields, print, table } from '../output';

interface ProxyOptions {
  wait: boolean;
  serverCa?: string;
  cname?: string[];
  maxCache?: string;
}

const pathOf = (fqdn: string): string => `/proxies/${segment('fqdn', fqdn)}`;

export function addProxyCommands(program: Command): void {
  const proxy = program.command('proxy').description('add, change and remove package proxies');

  withSettings(proxy.command('add <fqdn>'))
    .description('onboard a proxy: on a node, or to a tarball that you run yourself')
    .action(async (fqdn: string, options: ProxyOptions) => {
      await conclude(
        await callApi<Accepted>('POST', '/proxies', { fqdn, ...(await bodyFrom(options)) }),
        options,
        describeResult,
      );
    });

  withSettings(proxy.command('set <fqdn>'))
    .description('change a proxy; it stays as it was if the change fails')
    .action(async (fqdn: string, options: ProxyOptions) => {
      await conclude(
        await callApi<Accepted>('PATCH', pathOf(fqdn), await bodyFrom(options)),
        options,
        describeResult,
      );
    });

  proxy
    .command('list')
    .description('list proxies')
    .action(async () => {
      print(await callApi<ProxyView[]>('GET', '/proxies'), (proxies) =>
        table(
          ['FQDN', 'STATE', 'NODE', 'PARENT'],
          proxies.map((each) => [each.fqdn, each.state, each.node, each.server]),
          'No proxies yet. Add one with "beachhead proxy add FQDN --server PARENT".',
        ),
      );
    });

  proxy
    .command('show <fqdn>')
    .description("show a proxy's record")
    .action(async (fqdn: string) => {
      print(await callApi<ProxyView>('GET', pathOf(fqdn)), (view) =>
        fields({
          FQDN: view.fqdn,
          State: view.state,
          Node: view.node,
          Parent: view.server,
          'Other names': view.cnames.join(', '),
          Ports: `${view.httpPort} (HTTP), ${view.httpsPort} (HTTPS)`,
          'Cache limit': `${view.maxCacheMb} MB`,
          'E-mail': view.email,
          Certificate: view.fingerprint && `sha256:${view.fingerprint}`,
          Image: view.image,
        }),
      );
    });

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
      const started = await callApi<Accepted>('DELETE', pathOf(fqdn));
      await conclude<RemovalResult & { fqdn: string }>(
        started,
        options,
        (result) => `${result.fqdn} is removed.`,
      );
    });
}

function withSettings(command: Command): Command {
  const collect = (value: string, earlier: string[] | undefined): string[] => [...(earlier ?? []), value];
  return command
    .option('--server <parent>', 'the parent: a host name (HTTPS on 443) or a URL')
    .option('--server-ca <file>', "the parent's private CA, in PEM form")
    .option('--node <name>', 'the node that runs it')
    .option('--cname <name>', 'a further name for its certificate; may be repeated', collect)
    .option('--max-cache <mb>', 'the most that its cache may hold (at first: 102400)')
    .option('--email <address>', "its administrator's address")
    .option('--http-port <port>', 'its HTTP port (at first: 80)')
    .option('--https-port <port>', 'its HTTPS port (at first: 443)')
    .option(...NO_WAIT);
}

async function bodyFrom({ serverCa, cname, maxCache, ...rest }: ProxyOptions): Promise<object> {
  const ca = serverCa === undefined ? undefined : await readCa(serverCa);
  return { ...rest, wait: undefined, serverCa: ca, cnames: cname, maxCacheMb: maxCache };
}

async function readCa(path: string): Promise<string> {
  const { readNamedFile } = await import('../../adapters/files.js');
  const { pemFromFile } = await import('../../adapters/pki/certificates.js');
  return pemFromFile(await readNamedFile('serverCa', path));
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

function describeResult({ fqdn, node, httpsPort, changed, state }: ProxyResult): string {
  const address = `https://${fqdn}${httpsPort === 443 ? '' : `:${httpsPort}`}`;
  const outcome =
    node === undefined
      ? `The tarball of ${fqdn} is ready. Save it with "beachhead proxy config ${fqdn} -o FILE".`
      : state === 'ready'
        ? `${address} is serving on ${node}.`
        : `${fqdn} is not running on ${node} yet.`;
  return changed ? outcome : `Nothing to change. ${outcome}`;
}
