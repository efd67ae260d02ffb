/** What a node costs while nothing happens: its memory beside a bare Node's, and its traffic. */
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { ensureImages } from '../../../adapters/engine/image-build';
import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import { CHECK_IN_INTERVAL } from '../../../model/nodes/contact';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { routineDelay } from '../../../model/sites/standby';
import { DAY, formatDuration, MINUTE, SECOND } from '../../../model/values/quantities';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { processesIn, trafficOf } from '../lab/inspection';
import { beachhead, joinHost } from '../lab/operating';
import { memoryOf } from '../usage';
import { MiB, type Figure } from './figures';
import { untilAsleep } from './sleep';

/** Give a multiple of five minutes, since that is how often a proxy asks its parent. */
const WATCH_FOR = Number(process.env.MINUTES ?? 60) * MINUTE;

/** Like a NAT, this drops the packets of a connection that has been idle for five minutes. It is the host's own setting. */
const FORGET_IDLE = `iptables -A OUTPUT -o eth0 -p tcp ! --syn -m conntrack --ctstate NEW,INVALID -j DROP
echo 300 >/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_established`;

const alone = new Host('n1');
const withMaster = new Host('n2');
const withoutMaster = new Host('n3');
const WITH_PROXIES = [withMaster, withoutMaster];
const HOSTS = [alone, ...WITH_PROXIES];

const proxyOn = (host: Host): string => `beachhead-proxy-proxy.${host.fqdn}`;
const containersOn = (host: Host): string[] => [WORKER_CONTAINER, ...(host === alone ? [] : [proxyOn(host)])];

export async function measureIdleNode(): Promise<Figure[]> {
  await setUp();
  await Promise.all(HOSTS.map((host) => untilAsleep(host, ...containersOn(host))));
  // A site checks in once more after its last step.
  await pause(CHECK_IN_INTERVAL + 10 * SECOND);

  say(`Watching three idle hosts for ${formatDuration(WATCH_FOR)}`);
  const steady = await Promise.all(HOSTS.map(trafficInADay));
  const memory = await memoryOf(...(await processesIn(alone, WORKER_CONTAINER)));
  await checkStillWorking();
  const routine = await Promise.all(HOSTS.map(routineTrafficInADay));
  const [bare = NaN, mastered = NaN, masterless = NaN] = steady.map(
    (each, index) => each + (routine[index] ?? NaN),
  );
  return [
    { what: "An idle node's memory, MiB", value: memory },
    { what: '  to that of a bare Node', value: memory / (await memoryOfBareNode()), target: ['below', 1.5] },
    { what: 'MiB on its link in a day', value: bare },
    { what: '  with a proxy, and a Salt master', value: mastered, target: ['below', 4] },
    { what: '  with a proxy, and no Salt master', value: masterless, target: ['below', 4] },
    { what: '  of those, for routine check-ins, at most', value: Math.max(...routine) },
  ];
}

async function setUp(): Promise<void> {
  await up(HOSTS.length);
  const [program = '', ...words] = hub.command([process.execPath, join(__dirname, 'salt-master.js')]);
  // It ends with the lab.
  spawn(program, words, { stdio: 'ignore' }).unref();
  const refuse = `-s ${withoutMaster.address} -p tcp --dport 4505:4506 -j REJECT --reject-with tcp-reset`;
  await hub.run(['sh', '-ec', `iptables -A INPUT ${refuse}`]);
  await Promise.all(
    HOSTS.map(async (host) => {
      await host.run(['sh', '-ec', FORGET_IDLE]);
      await joinHost(host);
      if (host !== alone) await beachhead('proxy', 'add', `proxy.${host.fqdn}`, '--node', host.name);
    }),
  );
}

/** A site would move few bytes if it had lost the server or the master. */
async function checkStillWorking(): Promise<void> {
  const toMaster = await withMaster.run(['ss', '-Htn', 'state', 'established', 'dst', hub.address]);
  if (!toMaster.includes(':4505') || !toMaster.includes(':4506'))
    throw new Error('The proxy is not connected to the Salt master.');
  const shown = await beachhead<{ host?: object }>('node', 'status', withMaster.name);
  if (!shown.host) throw new Error('An idle node could not be woken.');
}

/**
 * Check-ins and reviews of the uplink are hours apart, so a watch misses them. A worker does both as it starts, and
 * opens its standby connection and its polls too, so a start's bytes are more than theirs.
 */
async function routineTrafficInADay(host: Host): Promise<number> {
  const before = await bytesOn(host);
  if (host !== alone) {
    const listed = await host.run(['docker', 'top', proxyOn(host), '-o', 'pid,args']);
    await host.run(['kill', /^ *(\d+) +\S*node .*worker\.js/m.exec(listed)?.[1] ?? '']);
  }
  await host.run(['docker', 'restart', WORKER_CONTAINER]);
  await pause(15 * SECOND);
  return (((await bytesOn(host)) - before) / MiB) * (DAY / routineDelay(0.5));
}

async function bytesOn(host: Host): Promise<number> {
  const { received, sent } = await trafficOf(host);
  return received + sent;
}

async function trafficInADay(host: Host): Promise<number> {
  const connections = async (): Promise<string[]> =>
    (
      await host.run([
        'ss',
        '-Htn',
        'state',
        'established',
        'dst',
        hub.address,
        'or',
        'dst',
        `[${hub.address6}]`,
      ])
    ).match(/\S+:\d+(?= +\S+:\d+)/g) ?? [];
  const held = await connections();
  const before = await bytesOn(host);
  await pause(WATCH_FOR);
  const crossed = (await bytesOn(host)) - before;
  if (!(await connections()).some((each) => held.includes(each)))
    throw new Error(`${host.name} has not kept its connection.`);
  return (crossed / MiB) * (DAY / WATCH_FOR);
}

/** Shared pages are split among the processes that map them, so the worker is stopped while a bare Node is measured. */
async function memoryOfBareNode(): Promise<number> {
  const image = (await ensureImages()).node.tag;
  await alone.run(['docker', 'stop', WORKER_CONTAINER]);
  await alone.run([
    'docker',
    'run',
    '--detach',
    '--name',
    'bare',
    '--entrypoint',
    'node',
    image,
    '-e',
    'setInterval(() => {}, 1000)',
  ]);
  await pause(2 * SECOND);
  return memoryOf(...(await processesIn(alone, 'bare')));
}
