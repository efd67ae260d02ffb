/** What the hub runs beside its engine: DNS, S3, the sample parent and the server with its Temporal. */
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { DIST } from '../../../adapters/system/installation';
import { configureGarage, createBucket } from '../garage';
import { createSampleParent } from '../sample-parent';
import { hub, type Host } from './host';

/** The CLI's default data directory under the hub's home, so `beachhead` there is signed in. */
export const SERVER_DATA = join(hub.folder, 'home', '.local', 'share', 'beachhead');
export const PARENT_FOLDER = join(hub.folder, 'parent');
export const S3_PORT = 3900;

/** The hub's loopback ports that are forwarded to the machine's. */
export const FORWARDED = { api: 7480, temporal: 7233 };

export function forwardingSocket(port: number): string {
  return join(hub.folder, `forward-${port}.sock`);
}

export async function startHub(hosts: Host[], archives: string[], settings: object): Promise<void> {
  await hub.connect();
  // Each host answers to any name under its own, so that a proxy can have an FQDN of its own.
  const names = [hub, ...hosts].flatMap(({ name, fqdn, address, address6 }) => [
    `--address=/${fqdn}/${address}`,
    `--address=/${name}.lab6.test/${address6}`,
  ]);
  const noUpstream = ['--conf-file=/dev/null', '--no-resolv', '--no-hosts', '--local=/#/'];
  await hub.install('dns', ['dnsmasq', '--no-daemon', ...noUpstream, ...names]);

  await createSampleParent(PARENT_FOLDER, [hub.fqdn]);
  await hub.install('parent', [
    process.execPath,
    join(DIST, 'scripts/src/serve-parent.js'),
    PARENT_FOLDER,
    'http://0.0.0.0',
    'https://0.0.0.0',
  ]);

  const s3Folder = join(hub.folder, 's3');
  const garage = [
    'garage',
    '--config',
    await configureGarage(s3Folder, `${hub.address}:${S3_PORT}`, S3_PORT + 1),
  ];
  await hub.install('s3', ['env', 'RUST_LOG=warn', ...garage, 'server']);

  for (const port of Object.values(FORWARDED)) {
    const from = `UNIX-LISTEN:${forwardingSocket(port)},fork,unlink-early,backlog=128`;
    await hub.install(`forward-${port}`, ['socat', from, `TCP:127.0.0.1:${port}`]);
  }

  // The server cannot start before its bucket exists, so it waits for the settings that name it.
  const settingsFile = join(SERVER_DATA, 'settings.yaml');
  await hub.install('server', [
    'sh',
    '-c',
    'until [ -s "$0" ]; do sleep 0.1; done; exec beachhead server',
    settingsFile,
  ]);
  await hub.boot();

  const s3 = await createBucket(s3Folder, `http://${hub.fqdn}:${S3_PORT}`, (...words) =>
    hub.run([...garage, ...words]),
  );
  const parent = { server: hub.fqdn, caFile: join(PARENT_FOLDER, 'ca.crt') };
  await mkdir(SERVER_DATA, { recursive: true, mode: 0o700 });
  await writeFile(settingsFile, stringify({ advertise: `${hub.fqdn}:7443`, s3, parent, ...settings }));
  await awaitServer();
  await hub.run(['beachhead', 'image', 'push', ...archives]);
}

export function awaitServer(): Promise<void> {
  return hub.waitFor('the server', () => hub.run(['beachhead', 'image', 'list']).catch(() => undefined));
}
