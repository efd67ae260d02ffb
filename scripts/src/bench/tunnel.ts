/** A tunnel's start on an idle node, and its throughput beside a socat relay with TLS between the same two hosts. */
import { spawn } from 'node:child_process';
import { say } from '../../../adapters/system/progress';
import { pause, pollFor } from '../../../adapters/system/waiting';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { processesIn } from '../lab/inspection';
import { beachhead, joinHost } from '../lab/operating';
import { memoryOf } from '../usage';
import { median, MiB, secondsFor, type Figure } from './figures';
import { untilAsleep } from './sleep';

const SITES = ['n1', 'n2', 'n3'].map((name) => new Host(name));
const node = new Host('n1');
const ROUNDS = 5;
const MEBIBYTES = 512;
const BLOCK = '-b 65536';

/** On the node's loopback. */
const SERVICES = { greeting: 9000, source: 9001, sink: 9002 };
/** Added to a service's port, for where the hub reaches it. */
const WAYS = { tunnel: 100, relay: 200 };

export async function measureTunnel(): Promise<Figure[]> {
  await up(SITES.length);
  for (const host of SITES) {
    await joinHost(host);
    await beachhead('node', 'set', host.name, '--access', 'on');
    daemon(host, `socat ${onLoopback(SERVICES.greeting)} 'SYSTEM:echo hello'`);
  }
  say('Waiting for the nodes to fall asleep');
  await Promise.all(SITES.map((host) => untilAsleep(host, WORKER_CONTAINER)));
  const memory = async (): Promise<number> => memoryOf(...(await processesIn(node, WORKER_CONTAINER)));
  const idle = await memory();

  const starts = { idle: new Array<number>(), again: new Array<number>(), cli: new Array<number>() };
  for (const host of SITES) {
    starts.idle.push(await secondsFor(() => greet(host)));
    starts.again.push(await secondsFor(() => greet(host)));
    starts.cli.push(await secondsFor(() => hub.run(['beachhead', '--version'])));
  }
  const throughput = await measureThroughput();
  const busy = await memory();
  const hasEnded = async (): Promise<true | undefined> =>
    !(await node.run(['docker', 'top', WORKER_CONTAINER])).includes('node-tunnels.js') || undefined;
  await pollFor(hasEnded, 2 * SECOND, AbortSignal.timeout(3 * MINUTE));
  return [
    {
      what: 'Seconds from "node tunnel" to its end, on an idle node',
      value: median(starts.idle),
      target: ['below', 1],
    },
    { what: '  on one that has just had a tunnel', value: median(starts.again) },
    { what: '  of those, for the CLI to start', value: median(starts.cli) },
    ...throughput,
    { what: "The node's memory before any tunnel, MiB", value: idle },
    { what: '  just after the transfers', value: busy },
    { what: '  a minute later', value: await memory() },
  ];
}

async function greet({ name }: Host): Promise<void> {
  const said = await hub.run(['beachhead', 'node', 'tunnel', name, String(SERVICES.greeting)]);
  if (said !== 'hello\n') throw new Error(`The tunnel to ${name} carried ${JSON.stringify(said)}.`);
}

/** The relay has one socat on each host. The tunnel has three processes: the CLI, the server and the node's. */
async function measureThroughput(): Promise<Figure[]> {
  const pem = '/run/relay.pem';
  await node.run([
    'sh',
    '-ec',
    `openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=relay -keyout ${pem} -out ${pem}`,
  ]);
  daemon(
    node,
    `socat ${BLOCK} -U ${onLoopback(SERVICES.source)} OPEN:/dev/zero,readbytes=${MEBIBYTES * MiB}`,
  );
  daemon(node, `socat ${BLOCK} -t 60 ${onLoopback(SERVICES.sink)} 'EXEC:wc -c,nofork'`);
  await pause(SECOND);
  for (const port of [SERVICES.source, SERVICES.sink]) {
    const relay = port + WAYS.relay;
    daemon(
      node,
      `socat ${BLOCK} -t 60 OPENSSL-LISTEN:${relay},fork,reuseaddr,cert=${pem},verify=0 TCP:127.0.0.1:${port}`,
    );
    daemon(hub, `socat ${BLOCK} -t 60 ${onLoopback(relay)} OPENSSL:${node.address}:${relay},verify=0`);
    daemon(hub, `beachhead node tunnel ${node.name} ${port} --listen 127.0.0.1:${port + WAYS.tunnel}`);
  }
  await pause(3 * SECOND);

  const scripts = {
    'from the node': (offset: number) =>
      `socat ${BLOCK} -u TCP:127.0.0.1:${SERVICES.source + offset} - | wc -c`,
    'to the node': (offset: number) =>
      `head -c ${MEBIBYTES * MiB} /dev/zero | socat ${BLOCK} -t 60 - TCP:127.0.0.1:${SERVICES.sink + offset}`,
  };
  const figures: Figure[] = [];
  for (const [direction, scriptFor] of Object.entries(scripts)) {
    const rates = { tunnel: new Array<number>(), relay: new Array<number>() };
    for (let round = 0; round < ROUNDS; round++)
      for (const way of ['tunnel', 'relay'] as const) rates[way].push(await rateOf(scriptFor(WAYS[way])));
    figures.push(
      { what: `MiB a second ${direction}`, value: median(rates.tunnel) },
      { what: '  through a socat relay with TLS', value: median(rates.relay) },
      { what: '  tunnel ÷ relay', value: median(rates.tunnel, rates.relay), target: ['at least', 0.5] },
    );
  }
  return figures;
}

/** `script` prints how many bytes have arrived. */
async function rateOf(script: string): Promise<number> {
  const seconds = await secondsFor(async () => {
    const arrived = Number(await hub.run(['sh', '-ec', script]));
    if (arrived !== MEBIBYTES * MiB) throw new Error(`Only ${arrived} bytes arrived by: ${script}`);
  });
  return MEBIBYTES / seconds;
}

function onLoopback(port: number): string {
  return `TCP-LISTEN:${port},bind=127.0.0.1,fork,reuseaddr`;
}

/** It ends with the lab. */
function daemon(host: Host, script: string): void {
  const [program = '', ...words] = host.command(['sh', '-c', `exec ${script}`]);
  spawn(program, words, { stdio: 'ignore' }).unref();
}
