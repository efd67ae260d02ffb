/** What a node costs while nothing happens: its memory beside a bare Node's, and its traffic. */
import { ensureImages } from '../../../adapters/engine/image-build';
import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { AWAKE_FOR } from '../../../model/sites/standby';
import { DAY, formatDuration, MINUTE, SECOND } from '../../../model/values/quantities';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { processesIn, trafficOf } from '../lab/inspection';
import { beachhead, joinHost } from '../lab/operating';
import { memoryOf } from '../usage';
import { MiB, type Figure } from './figures';

/** Every periodic task of a site, except for renewals, runs at least once in an hour. */
const WATCH_FOR = Number(process.env.MINUTES ?? 60) * MINUTE;

/** Like a NAT, this drops the packets of a connection that has been idle for five minutes. It is the host's own setting. */
const FORGET_IDLE = `iptables -A OUTPUT -o eth0 -p tcp ! --syn -m conntrack --ctstate NEW,INVALID -j DROP
echo 300 >/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_established`;

const alone = new Host('n1');
const withProxy = new Host('n2');

export async function measureIdleNode(): Promise<Figure[]> {
  await up(2);
  for (const host of [alone, withProxy]) await host.run(['sh', '-ec', FORGET_IDLE]);
  await Promise.all([joinHost(alone), joinHost(withProxy)]);
  await beachhead('proxy', 'add', `proxy.${withProxy.fqdn}`, '--node', withProxy.name, '--no-salt');
  // A site stops polling, and then checks in once more.
  await pause(AWAKE_FOR + 90 * SECOND);

  say(`Watching two idle hosts for ${formatDuration(WATCH_FOR)}`);
  const [bare = NaN, proxied = NaN] = await Promise.all([alone, withProxy].map(trafficInADay));
  const memory = await memoryOf(...(await processesIn(alone, WORKER_CONTAINER)));
  const shown = await beachhead<{ host?: object }>('node', 'status', withProxy.name);
  if (!shown.host) throw new Error('An idle node could not be woken.');
  return [
    { what: "An idle node's memory, MiB", value: memory, target: ['below', 150] },
    { what: '  to that of a bare Node', value: memory / (await memoryOfBareNode()) },
    { what: '  MiB on its link in a day', value: bare },
    { what: '  with a proxy', value: proxied, target: ['below', 4] },
  ];
}

async function trafficInADay(host: Host): Promise<number> {
  const bytes = (): Promise<number> => trafficOf(host).then(({ received, sent }) => received + sent);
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
  const before = await bytes();
  await pause(WATCH_FOR);
  const crossed = (await bytes()) - before;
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
