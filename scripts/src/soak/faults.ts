/**
 * The faults of the soak. When `inject` returns, the fault has been undone, or is left for the product to recover from.
 */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { DIST } from '../../../adapters/system/installation';
import { USUAL_PORTS } from '../../../adapters/temporal/embedded';
import { PROXY_CACHE_DIRECTORY } from '../../../model/proxies/files';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { SECOND } from '../../../model/values/quantities';
import { hub, type Host } from '../lab/host';
import { S3_PORT, SERVER_DATA } from '../lab/hub';
import { processesIn, processOfService } from '../lab/inspection';
import { beachhead } from '../lab/operating';
import { kill } from '../lab/processes';
import { renameGateway } from '../lab/renaming';
import { childOf } from '../usage';
import { containerOf, FOLDER, GATEWAY_NAMES, HOSTS, ORDINARY, permanentProxyOf, SMALL_DISK } from './fleet';
import type { SeededRandom } from './seeded-random';

export interface Fault {
  name: string;
  /** It keeps a site's reports from the server, or from its store. */
  disconnects?: boolean;
  /** By default, a fault lasts for a random 5 to 35 seconds. */
  lasts?: number;
  /** `wait` resolves when the fault should end. */
  inject: (wait: () => Promise<void>, random: SeededRandom) => Promise<unknown>;
}

export const SERVER_KILLED: Fault = {
  name: 'the server is killed',
  disconnects: true,
  inject: () => processOfService(hub, 'server').then(kill),
};

export const OTHER_FAULTS: Fault[] = [
  { name: 'Temporal is killed', inject: () => processOfService(hub, 'server').then(childOf).then(kill) },
  temporalOutage(),
  { ...outage('S3', S3_PORT), disconnects: true },
  outage('the parent', 443),
  ...[ORDINARY, SMALL_DISK].flatMap((host) => [
    killedIn(host, WORKER_CONTAINER),
    killedIn(host, containerOf(permanentProxyOf(host))),
  ]),
  { name: `${ORDINARY.name} reboots`, disconnects: true, inject: () => ORDINARY.reboot() },
  ...HOSTS.map((host): Fault => ({
    name: `${host.name} is cut off`,
    disconnects: true,
    inject: (wait) =>
      host
        .cut()
        .then(wait)
        .finally(() => host.heal()),
  })),
  ...HOSTS.map(({ name }) =>
    temporaryFault(
      `the link to ${name} is slow`,
      hub,
      `tc qdisc add dev ${name} root tbf rate 256kbit burst 16kb latency 400ms`,
      `tc qdisc del dev ${name} root`,
    ),
  ),
  fullDisk(SMALL_DISK),
  doneTo(ORDINARY, 'deleted', 'docker rm --force "$0"'),
  doneTo(SMALL_DISK, 'stopped', 'docker stop "$0"'),
  doneTo(
    ORDINARY,
    'deleted, and its engine pruned',
    'docker rm --force "$0"; docker system prune -af --volumes',
  ),
  frozenEngine(SMALL_DISK),
  {
    name: `the last report of ${ORDINARY.name} is damaged`,
    inject: () => damage(`contacts/node/${ORDINARY.name}`),
  },
  damagedRecord(`nodes/${SMALL_DISK.name}`),
  damagedRecord(`proxies/${permanentProxyOf(ORDINARY)}`),
];

/** It restarts the server. */
export const GATEWAY_RENAMED: Fault = {
  name: "the gateway's address changes",
  disconnects: true,
  inject: () => renameGateway(GATEWAY_NAMES.after),
};

/** These last for longer than clients may fail unnoticed, and the node can heal neither. */
export const LONG_FAULTS: Fault[] = [
  { ...outage('the parent', 443), name: 'the parent is out of reach for long' },
  {
    name: `the engine of ${ORDINARY.name} is frozen, and its proxy killed`,
    async inject(wait, random) {
      const processes = await processesIn(ORDINARY, containerOf(permanentProxyOf(ORDINARY)));
      const killAndWait = (): Promise<void> => {
        for (const pid of processes) kill(pid);
        return wait();
      };
      await frozenEngine(ORDINARY).inject(killAndWait, random);
    },
  } satisfies Fault,
].map((fault) => ({ ...fault, lasts: 90 * SECOND }));

/** The script gets the name of the host's proxy container as $0. Nothing undoes it but the node. */
function doneTo(host: Host, what: string, script: string): Fault {
  return {
    name: `the proxy's container on ${host.name} is ${what}`,
    inject: () => host.run(['sh', '-ec', script, containerOf(permanentProxyOf(host))]),
  };
}

function frozenEngine(host: Host): Fault {
  const signal = (name: string): string => `kill -${name} "$(cat /run/docker.pid)"`;
  return temporaryFault(`the engine of ${host.name} is frozen`, host, signal('STOP'), signal('CONT'));
}

/** Only a backup can bring a record back, so the fault ends as an operator would end it. */
function damagedRecord(key: string): Fault {
  const backup = join(FOLDER, 'backup');
  return {
    name: `the record ${key} is damaged`,
    disconnects: true,
    async inject(wait) {
      await rm(backup, { force: true });
      await beachhead('server', 'backup', backup, '--unencrypted');
      await damage(key);
      await wait();
      await beachhead('server', 'restore', backup, '--unencrypted', '--only', key);
    },
  };
}

function damage(key: string): Promise<string> {
  return hub.run([process.execPath, join(DIST, 'scripts/src/damage-object.js'), SERVER_DATA, key]);
}

function temporaryFault(name: string, host: Host, begin: string, end: string): Fault {
  const run = (script: string): Promise<string> => host.run(['sh', '-ec', script]);
  return {
    name,
    inject: (wait) =>
      run(begin)
        .then(wait)
        .finally(() => run(end)),
  };
}

function outage(what: string, port: number): Fault {
  return temporaryFault(`${what} is out of reach`, hub, refusing('-I', port), refusing('-D', port));
}

function refusing(change: '-I' | '-D', port: number): string {
  return `iptables ${change} INPUT -p tcp --dport ${port} -j REJECT --reject-with tcp-reset`;
}

/** Temporal has a network of its own, so the rule goes there. */
function temporalOutage(): Fault {
  const name = 'Temporal is out of reach';
  return {
    name,
    inject: async (wait, random) => {
      const pid = await processOfService(hub, 'server').then(childOf);
      const inside = (change: '-I' | '-D'): string =>
        `nsenter --net=/proc/${pid}/ns/net ${refusing(change, USUAL_PORTS.grpc)}`;
      // A Temporal that has been killed meanwhile has taken the rule with it.
      return temporaryFault(name, hub, inside('-I'), `${inside('-D')} || ! kill -0 ${pid}`).inject(
        wait,
        random,
      );
    },
  };
}

function killedIn(host: Host, container: string): Fault {
  return {
    name: `a process of ${container} on ${host.name} is killed`,
    inject: async (_, random) => {
      kill(random.pick(await processesIn(host, container)));
    },
  };
}

function fullDisk(host: Host): Fault {
  const inside = `docker exec ${containerOf(permanentProxyOf(host))}`;
  const file = `${PROXY_CACHE_DIRECTORY}/filler`;
  return temporaryFault(
    `the cache disk of ${host.name} is full`,
    host,
    `${inside} sh -c '! cat /dev/zero >${file}'`,
    `${inside} rm -f ${file}`,
  );
}
