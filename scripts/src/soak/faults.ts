/**
 * The faults of the soak. When `inject` returns, the fault has been undone, or is left for the product to recover from.
 */
import { USUAL_PORTS } from '../../../adapters/temporal/embedded';
import { PROXY_CACHE_DIRECTORY } from '../../../model/proxies/files';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { hub, type Host } from '../lab/host';
import { S3_PORT } from '../lab/hub';
import { processesIn, processOfService } from '../lab/inspection';
import { kill } from '../lab/processes';
import { childOf } from '../usage';
import { containerOf, HOSTS, ORDINARY, permanentProxyOf, SMALL_DISK } from './fleet';
import type { SeededRandom } from './seeded-random';

export interface Fault {
  name: string;
  /** `wait` resolves when the fault should end. */
  inject: (wait: () => Promise<void>, random: SeededRandom) => Promise<unknown>;
}

export const SERVER_KILLED: Fault = {
  name: 'the server is killed',
  inject: () => processOfService(hub, 'server').then(kill),
};

export const OTHER_FAULTS: Fault[] = [
  { name: 'Temporal is killed', inject: () => processOfService(hub, 'server').then(childOf).then(kill) },
  temporalOutage(),
  outage('S3', S3_PORT),
  outage('the parent', 443),
  ...[ORDINARY, SMALL_DISK].flatMap((host) => [
    killedIn(host, WORKER_CONTAINER),
    killedIn(host, containerOf(permanentProxyOf(host))),
  ]),
  { name: `${ORDINARY.name} reboots`, inject: () => ORDINARY.reboot() },
  ...HOSTS.map((host): Fault => ({
    name: `${host.name} is cut off`,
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
];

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
