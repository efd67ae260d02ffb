/** The soak's fleet: three nodes, each with a proxy that stays and one that comes and goes. */
import type { Client } from '@temporalio/client';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseToken } from '../../../model/nodes/join-token';
import { CERTIFICATES_DIRECTORY, LABEL, WORKER_CONTAINER } from '../../../model/sites/engine';
import { IDENTITY_FILE, type NodeIdentity } from '../../../node/join/certificates-volume';
import { temporalClient, tokenIn, type Api } from '../api';
import { up } from '../lab';
import { Host, LAB_DIRECTORY } from '../lab/host';
import { SERVER_DATA } from '../lab/hub';
import { apiOf, beachhead, joinHost } from '../lab/operating';
import { gatewayAddress } from '../lab/renaming';

/** Nothing on the first is ever killed, so that a leak has time to show. The last has a small disk for its cache. */
export const NEVER_KILLED = new Host('n1');
export const ORDINARY = new Host('n2');
export const SMALL_DISK = new Host('n3');
export const HOSTS = [NEVER_KILLED, ORDINARY, SMALL_DISK];

export const GATEWAY_NAMES = { before: 'old', after: 'new' };

/** A cache that is allowed more than its small disk has room for is rightly shown as degraded. */
const SMALL_CACHE = ['--max-cache', '40'];

export const FOLDER = join(LAB_DIRECTORY, 'soak');
export const SERVING_CA = join(LAB_DIRECTORY, 'serving.pem');

export const permanentProxyOf = ({ fqdn }: Host): string => `proxy.${fqdn}`;
export const temporaryProxyOf = ({ fqdn }: Host): string => `extra.${fqdn}`;
export const containerOf = (fqdn: string): string => `beachhead-proxy-${fqdn}`;

export interface SoakedFleet {
  api: Api;
  client: Client;
  joinSecrets: string[];
}

export async function startFleet(): Promise<SoakedFleet> {
  const forwards = await up(HOSTS.length, {
    settings: {
      advertise: gatewayAddress(GATEWAY_NAMES.before),
      certificates: { lifetime: '6m', every: '15s' },
    },
  });
  const api = apiOf(forwards);
  const lines = await Promise.all(HOSTS.map((host) => joinHost(host)));

  const identity = await SMALL_DISK.run([
    'docker',
    'exec',
    WORKER_CONTAINER,
    'cat',
    join(CERTIFICATES_DIRECTORY, IDENTITY_FILE),
  ]);
  const { fleet } = JSON.parse(identity) as NodeIdentity;
  const labels = { [LABEL.role]: 'cache', [LABEL.fleet]: fleet, [LABEL.fqdn]: permanentProxyOf(SMALL_DISK) };
  await SMALL_DISK.run([
    ...['docker', 'volume', 'create', '--opt', 'type=tmpfs', '--opt', 'device=tmpfs', '--opt', 'o=size=64m'],
    ...Object.entries(labels).map(([name, value]) => `--label=${name}=${value}`),
    `${containerOf(permanentProxyOf(SMALL_DISK))}_cache`,
  ]);
  await Promise.all(
    HOSTS.map((host) =>
      beachhead(
        'proxy',
        'add',
        permanentProxyOf(host),
        '--node',
        host.name,
        '--tftp',
        '--no-salt',
        ...(host === SMALL_DISK ? SMALL_CACHE : []),
      ),
    ),
  );
  await writeFile(SERVING_CA, (await beachhead<{ bundle: string }>('cert', 'root', 'serving')).bundle);

  return {
    api,
    client: await temporalClient(`127.0.0.1:${forwards.temporal}`, SERVER_DATA),
    joinSecrets: lines.map((line) => parseToken(tokenIn(line))?.secret ?? ''),
  };
}
