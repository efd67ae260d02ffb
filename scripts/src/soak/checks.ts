/** What must hold after the soak. Each check returns the problems that it finds. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import type { AddressesView } from '../../../model/fleet/addresses';
import type { SystemsPage } from '../../../model/fleet/systems';
import type { FleetStatus } from '../../../model/health/status';
import { PROXY_CONFIG_DIRECTORY } from '../../../model/proxies/files';
import { CERTIFICATES_VOLUME, WORKER_CONTAINER } from '../../../model/sites/engine';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import type { ProxyView } from '../../../model/views';
import { namesOf } from '../../../node/containers/proxy-layout';
import { hub, type Host } from '../lab/host';
import { SERVER_DATA } from '../lab/hub';
import { allHistories, keysInStore, processesIn, processOfService, thingsOn } from '../lab/inspection';
import { descriptorsOf, memoryOf } from '../usage';
import { containerOf, HOSTS, NEVER_KILLED, permanentProxyOf, type SoakedFleet } from './fleet';

/** Growth that is not counted as a leak: a heap's size varies by itself, and a few connections are always in flux. */
const TOLERANCE = { memory: 1.25, descriptors: 10 };

export type Usage = { of: string; memory: number; descriptors: number }[];

export async function unexplainedOperations({ api }: SoakedFleet, ids: string[]): Promise<string[]> {
  const problems: string[] = [];
  const deadline = Date.now() + 5 * MINUTE;
  for (const id of ids) {
    const timeout = AbortSignal.timeout(Math.max(deadline - Date.now(), 5 * SECOND));
    const operation = await api.ended(id, timeout).catch(() => undefined);
    if (!operation) problems.push(`${id} is lost, or has not ended`);
    else if (operation.state !== 'done' && !operation.error?.message)
      problems.push(`${id} is ${operation.state} with no reason`);
    else if (operation.error) say(`${id} is ${operation.state}: ${operation.error.message}`);
  }
  return problems;
}

/** Anything on a host or in the store that no record accounts for, and anything that a record calls for and is missing. */
export async function orphans({ api }: SoakedFleet): Promise<string[]> {
  const proxies = await api.call<ProxyView[]>('GET', '/proxies');
  const problems = proxies.flatMap(({ fqdn, state }) => (state === 'ready' ? [] : `${fqdn} is ${state}`));
  const compare = (place: string, found: string[], wanted: string[]): void => {
    if (!isDeepStrictEqual(found.sort(), wanted.sort()))
      problems.push(`${place} has ${found.join(', ')}; and should have ${wanted.join(', ')}`);
  };

  for (const host of HOSTS) {
    const own = proxies.filter(({ node }) => node === host.name).map(namesOf);
    const names = own.map(({ container }) => container);
    const containers = [WORKER_CONTAINER, ...names, ...own.map(({ holder }) => holder)];
    const volumes = names.flatMap((name) => ['cache', 'config', 'logs'].map((use) => `${name}_${use}`));
    compare(
      host.name,
      (await thingsOn(host, '')).map((thing) => thing.replace(/_config-\w+$/, '_config')),
      [
        ...containers.map((name) => `container ${name}`),
        ...[CERTIFICATES_VOLUME, ...volumes].map((name) => `volume ${name}`),
      ],
    );
    compare(`What runs on ${host.name}`, await runningOn(host), containers);
  }

  const keys = await keysInStore();
  compare(
    'The store',
    keys.filter((key) => /^(tarballs|uploads|slots)\//.test(key)),
    proxies.map(({ fqdn, tarballDigest = '' }) => `tarballs/${fqdn}/${tarballDigest}`),
  );
  // A revocation is meant to outlive its proxy.
  const ofProxies = keys.filter((key) => key.includes('.lab.test') && !key.startsWith('revocations/'));
  const strays = ofProxies.filter((key) => !proxies.some(({ fqdn }) => key.includes(fqdn)));
  return [...problems, ...strays.map((key) => `The store has ${key}, of a proxy that is gone`)];
}

export async function unhealthy({ api }: SoakedFleet): Promise<string[]> {
  const { systems } = await api.call<SystemsPage>('GET', '/systems');
  const { problems } = await api.call<FleetStatus>('GET', '/status');
  return [
    ...systems.flatMap(({ name, health, healthReason }) =>
      health === 'ok' ? [] : `${name} is ${health}: ${healthReason}`,
    ),
    ...problems.flatMap(({ kind, reason }) => (kind === 'server' ? `The server: ${reason}` : [])),
  ];
}

export async function sitesOnOldAddress({ api }: SoakedFleet): Promise<string[]> {
  const { addresses } = await api.call<AddressesView>('GET', '/addresses');
  return addresses.flatMap(({ address, advertised, neededBy }) =>
    advertised ? [] : neededBy.map((site) => `${site} still needs ${address}`),
  );
}

export async function leakedSecrets({ client, joinSecrets }: SoakedFleet): Promise<string[]> {
  const secrets = new Map([
    ['a private key', 'PRIVATE KEY'],
    ...joinSecrets.map((secret, index) => [`join secret ${index + 1}`, secret] as const),
  ]);
  for (const path of [
    join(SERVER_DATA, 'api-token'),
    join(SERVER_DATA, 'master.key'),
    join(hub.folder, 's3/secret-key'),
  ])
    secrets.set(path, (await readFile(path, 'utf8')).trim());
  const places = new Map([
    ['a history', await allHistories(client)],
    ["the server's log", await readFile(join(hub.folder, 'log/server.log'), 'utf8')],
  ]);
  for (const host of HOSTS) {
    const file = await host.run([
      'docker',
      'exec',
      containerOf(permanentProxyOf(host)),
      'cat',
      `${PROXY_CONFIG_DIRECTORY}/beachhead.yaml`,
    ]);
    secrets.set(`the enrolment key on ${host.name}`, /enrolment_key: "?([\w-]+)/.exec(file)?.[1] ?? '');
    for (const name of await runningOn(host))
      places.set(
        `the log of ${name} on ${host.name}`,
        await host.run(['sh', '-c', `docker logs ${name} 2>&1`]),
      );
  }
  return [...places].flatMap(([place, text]) =>
    [...secrets].flatMap(([name, secret]) => (text.includes(secret) ? `${name} is in ${place}` : [])),
  );
}

/** The usage of processes that have run throughout. The minimum of several samples leaves out brief peaks. */
export async function usageNow(): Promise<Usage> {
  const groups = {
    'the server': [await processOfService(hub, 'server')],
    'a node': await processesIn(NEVER_KILLED, WORKER_CONTAINER),
    'a proxy': await processesIn(NEVER_KILLED, containerOf(permanentProxyOf(NEVER_KILLED))),
  };
  return Promise.all(
    Object.entries(groups).map(async ([of, pids]) => {
      let memory = Infinity;
      let descriptors = Infinity;
      for (let look = 0; look < 30; look++) {
        memory = Math.min(memory, await memoryOf(...pids));
        descriptors = Math.min(descriptors, await descriptorsOf(...pids));
        await pause(SECOND);
      }
      say(`${of} has ${memory.toFixed(0)} MiB and ${descriptors} descriptors`);
      return { of, memory, descriptors };
    }),
  );
}

export function growth(before: Usage, after: Usage): string[] {
  return after.flatMap(({ of, memory, descriptors }, index) => [
    ...(memory > (before[index]?.memory ?? 0) * TOLERANCE.memory ? [`The memory of ${of} has grown`] : []),
    ...(descriptors > (before[index]?.descriptors ?? 0) + TOLERANCE.descriptors
      ? [`The descriptors of ${of} have grown`]
      : []),
  ]);
}

async function runningOn(host: Host): Promise<string[]> {
  return (await host.run(['docker', 'ps', '--format', '{{.Names}}'])).trim().split('\n');
}
