/** What goes wrong during the soak. Each fault has been mended, or left to the product, when it returns. */
import { USUAL_PORTS } from '../../../adapters/temporal/embedded';
import { PROXY_CACHE_DIRECTORY } from '../../../model/proxies/files';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { hub, type Host } from '../lab/host';
import { S3_PORT } from '../lab/hub';
import { processesIn, processOfService } from '../lab/inspection';
import { kill } from '../lab/processes';
import { childOf } from '../usage';
import type { Dice } from './dice';
import { containerOf, CRAMPED, HOSTS, lastingProxyOf, ORDINARY } from './fleet';

export interface Fault {
  name: string;
  /** `aWhile` is how long it lasts. */
  strike: (aWhile: () => Promise<void>, dice: Dice) => Promise<unknown>;
}

export const SERVER_KILLED: Fault = {
  name: 'the server is killed',
  strike: () => processOfService(hub, 'server').then(kill),
};

export const OTHER_FAULTS: Fault[] = [
  { name: 'Temporal is killed', strike: () => processOfService(hub, 'server').then(childOf).then(kill) },
  temporalOutage(),
  outage('S3', S3_PORT),
  outage('the parent', 443),
  ...[ORDINARY, CRAMPED].flatMap((host) => [
    killedIn(host, WORKER_CONTAINER),
    killedIn(host, containerOf(lastingProxyOf(host))),
  ]),
  { name: `${ORDINARY.name} reboots`, strike: () => ORDINARY.reboot() },
  ...HOSTS.map((host): Fault => ({
    name: `${host.name} is cut off`,
    strike: (aWhile) =>
      host
        .cut()
        .then(aWhile)
        .finally(() => host.heal()),
  })),
  ...HOSTS.map(({ name }) =>
    between(
      `the link to ${name} is slow`,
      hub,
      `tc qdisc add dev ${name} root tbf rate 256kbit burst 16kb latency 400ms`,
      `tc qdisc del dev ${name} root`,
    ),
  ),
  fullDisk(CRAMPED),
];

function between(name: string, host: Host, harm: string, cure: string): Fault {
  const run = (script: string): Promise<string> => host.run(['sh', '-ec', script]);
  return {
    name,
    strike: (aWhile) =>
      run(harm)
        .then(aWhile)
        .finally(() => run(cure)),
  };
}

function outage(what: string, port: number): Fault {
  return between(`${what} is out of reach`, hub, refusing('-I', port), refusing('-D', port));
}

function refusing(change: '-I' | '-D', port: number): string {
  return `iptables ${change} INPUT -p tcp --dport ${port} -j REJECT --reject-with tcp-reset`;
}

/** Temporal has a network of its own, so the rule goes there. */
function temporalOutage(): Fault {
  const name = 'Temporal is out of reach';
  return {
    name,
    strike: async (aWhile, dice) => {
      const pid = await processOfService(hub, 'server').then(childOf);
      const inside = (change: '-I' | '-D'): string =>
        `nsenter --net=/proc/${pid}/ns/net ${refusing(change, USUAL_PORTS.grpc)}`;
      // A Temporal that has been killed meanwhile has taken the rule with it.
      return between(name, hub, inside('-I'), `${inside('-D')} || ! kill -0 ${pid}`).strike(aWhile, dice);
    },
  };
}

function killedIn(host: Host, container: string): Fault {
  return {
    name: `a process of ${container} on ${host.name} is killed`,
    strike: async (_, dice) => {
      kill(dice.pick(await processesIn(host, container)));
    },
  };
}

function fullDisk(host: Host): Fault {
  const inside = `docker exec ${containerOf(lastingProxyOf(host))}`;
  const file = `${PROXY_CACHE_DIRECTORY}/filler`;
  return between(
    `the cache disk of ${host.name} is full`,
    host,
    `${inside} sh -c '! cat /dev/zero >${file}'`,
    `${inside} rm -f ${file}`,
  );
}
