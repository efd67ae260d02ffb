/** Renames the hub's gateway. Any name under the hub's own resolves, until it is retired. */
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { hub } from './host';
import { awaitServer, SERVER_DATA } from './hub';
import { processOfService } from './inspection';

/** An address for `advertise`. The hub's own name cannot be retired, since the bucket and the parent have it too. */
export function gatewayAddress(label: string): string {
  return `${label}.${hub.fqdn}:7443`;
}

/** Restarts the server with `gatewayAddress(label)` as its only address. */
export async function renameGateway(label: string): Promise<void> {
  const file = join(SERVER_DATA, 'settings.yaml');
  const settings = parse(await readFile(file, 'utf8')) as object;
  await writeFile(file, stringify({ ...settings, advertise: gatewayAddress(label) }));
  await restart('server');
  await awaitServer();
}

/** Takes the name of `gatewayAddress(label)` out of DNS. */
export async function retireGatewayName(label: string): Promise<void> {
  const file = join(hub.folder, 'services', 'dns');
  await writeFile(file, `${(await readFile(file, 'utf8')).trimEnd()} --address=/${label}.${hub.fqdn}/\n`);
  await restart('dns');
}

async function restart(service: string): Promise<void> {
  const old = await processOfService(hub, service);
  process.kill(old, 'SIGTERM');
  await hub.waitFor(
    service,
    async () => ![0, old].includes(await processOfService(hub, service)) || undefined,
  );
}
