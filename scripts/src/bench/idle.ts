/** What a node costs while nothing happens: its memory beside a bare Node's, and its traffic. */
import { ensureImages } from '../../../adapters/engine/image-build';
import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import { PROXY_CHECK_IN_INTERVAL } from '../../../model/proxies/status';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { DAY, SECOND } from '../../../model/values/quantities';
import { up } from '../lab';
import { Host } from '../lab/host';
import { processesIn, trafficOf } from '../lab/inspection';
import { beachhead, joinHost } from '../lab/operating';
import { memoryOf } from '../usage';
import { MiB, type Figure } from './figures';

/** Every periodic task of a site, except for renewals, runs at least once in this time. */
const WATCH_FOR = PROXY_CHECK_IN_INTERVAL;
const alone = new Host('n1');
const withProxy = new Host('n2');

export async function measureIdleNode(): Promise<Figure[]> {
  await up(2);
  await Promise.all([joinHost(alone), joinHost(withProxy)]);
  await beachhead('proxy', 'add', `proxy.${withProxy.fqdn}`, '--node', withProxy.name, '--no-salt');
  await pause(15 * SECOND);

  say('Watching two idle hosts for five minutes');
  const [bare = NaN, proxied = NaN] = await Promise.all([alone, withProxy].map(trafficInADay));
  const memory = await memoryOf(...(await processesIn(alone, WORKER_CONTAINER)));
  return [
    { what: "An idle node's memory, MiB", value: memory, target: ['below', 150] },
    { what: '  to that of a bare Node', value: memory / (await memoryOfBareNode()) },
    { what: '  MiB on its link in a day', value: bare },
    { what: '  with a proxy', value: proxied },
  ];
}

async function trafficInADay(host: Host): Promise<number> {
  const bytes = (): Promise<number> => trafficOf(host).then(({ received, sent }) => received + sent);
  const before = await bytes();
  await pause(WATCH_FOR);
  return (((await bytes()) - before) / MiB) * (DAY / WATCH_FOR);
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
