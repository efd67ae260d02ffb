/** Thousands of idle sites on one server, beside that server with none. A few run steps, and all return after a restart. */
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { mapConcurrently } from '../../../adapters/store/collection';
import { endOf } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import { pause, pollFor } from '../../../adapters/system/waiting';
import { messageOf } from '../../../model/errors';
import type { SystemsPage } from '../../../model/fleet/systems';
import type { ResultOf } from '../../../model/operations/table';
import { AWAKE_FOR } from '../../../model/sites/standby';
import { DAY, MINUTE, SECOND } from '../../../model/values/quantities';
import { memoryOf, peakMemoryOf, processorSecondsOf } from '../usage';
import { median, secondsFor, type Figure } from './figures';
import { OwnServer } from './own-server';
import { proxyOf, siteMaker, type SiteSecrets } from './site-records';

const SITES = Number(process.env.SITES ?? 5000);
const DURATION = Number(process.env.MINUTES ?? 10) * MINUTE;
const PROCESSES = 4;
/** The renewals of a proxy's identity, with the default lifetimes. */
const RENEWALS_A_DAY = 1.5;

const RETURN: Omit<Figure, 'value'> = {
  what: 'Seconds from stopping the server until all are back',
  target: ['below', 120],
};

interface Load {
  cores: Record<keyof OwnServer['pids'], number>;
  memory: { server: number; temporal: number };
  requests: number;
}

export function measureSites(): Promise<Figure[]> {
  return OwnServer.during(async (server) => {
    const empty = await loadDuring(server, () => pause(DURATION / 10));
    const makeSite = await siteMaker(server);
    let sites: SiteSecrets[] = [];
    await server.restart(async () => {
      say(`Writing the records of ${SITES} sites`);
      sites = await mapConcurrently([...Array(SITES).keys()], makeSite);
    });
    const { checkedIn, crash } = simulate(server, sites);
    return Promise.race([checkedIn.then(() => measure(server, empty)), crash]);
  });
}

function simulate(server: OwnServer, sites: SiteSecrets[]): Record<'checkedIn' | 'crash', Promise<never[]>> {
  say('Connecting them');
  const processes = Array.from({ length: PROCESSES }, (_, number) => {
    const child = server.adopt(
      // They stand for other machines, and so must not take the cores from the server.
      spawn('nice', ['-n', '19', process.execPath, join(__dirname, 'simulated-sites.js')], {
        stdio: ['pipe', 'pipe', 'inherit'],
      }),
    );
    const own = sites.filter((_, index) => index % PROCESSES === number);
    for (const site of own) child.stdin.write(`${JSON.stringify(site)}\n`);
    return { child, last: own.at(-1)?.node.name };
  });
  const started = processes.map(async ({ child, last }) => {
    for await (const line of createInterface(child.stdout)) if (line === last) return;
  });
  const crashes = processes.map(async ({ child }) => {
    throw new Error(`A process of sites has ended: ${await endOf(child)}.`);
  });
  return { checkedIn: Promise.all(started).then(() => []), crash: Promise.race(crashes) };
}

async function measure(server: OwnServer, empty: Load): Promise<Figure[]> {
  say('Waiting until they are asleep');
  await pause(AWAKE_FOR + 10 * SECOND);
  await untilAllHeard(server, Date.now() - 2 * MINUTE);

  say(`Measuring for ${DURATION / MINUTE} minutes`);
  const renewals: Promise<number>[] = [];
  const idle = await loadDuring(server, async () => {
    const timer = setInterval(() => renewals.push(renewOne(server)), DAY / RENEWALS_A_DAY / SITES);
    await pause(DURATION);
    clearInterval(timer);
  });
  const renewed = await Promise.all(renewals);
  const peak = await peakMemoryOf(server.pids.server);

  const cores = ({ cores: { server, temporal } }: Load): number => server + temporal;
  const memory = ({ memory: { server, temporal } }: Load): number => server + temporal;
  return [
    { what: `Cores for ${SITES} idle sites`, value: cores(idle), target: ['below', 0.3] },
    ...Object.entries(idle.cores).map(([name, value]) => ({ what: `  in the ${name} process`, value })),
    { what: '  for none', value: cores(empty) },
    { what: 'Memory, MiB', value: memory(idle), target: ['below', 1536] },
    ...Object.entries(idle.memory).map(([name, value]) => ({ what: `  in the ${name} process`, value })),
    { what: "  the server's peak, while they all connected", value: peak },
    { what: '  for none', value: memory(empty) },
    { what: 'Requests to the store a second', value: idle.requests, target: ['below', 10] },
    { what: '  for none', value: empty.requests },
    {
      what: 'Proxies that were woken to renew their identity',
      value: renewed.length,
      target: ['at least', 1],
    },
    { what: '  seconds for each', value: median(renewed) },
    ...(await measureRestart(server).catch((error: unknown): Figure[] => {
      say(messageOf(error));
      return [{ ...RETURN, value: Infinity }];
    })),
  ];
}

async function measureRestart(server: OwnServer): Promise<Figure[]> {
  say('Restarting the server');
  const stoppedAt = Date.now();
  await server.restart();
  const startedAt = Date.now();
  const waits: number[] = [];
  const back = new AbortController();
  const asking = async (): Promise<void> => {
    while (!back.signal.aborted) {
      waits.push(await secondsFor(() => server.api.call('GET', `/proxies/${proxyOf(0)}`)));
      await pause(SECOND, back.signal);
    }
  };
  await Promise.all([asking(), untilAllHeard(server, startedAt).finally(back.abort.bind(back))]);
  const seconds = (Date.now() - stoppedAt) / SECOND;
  const used = await processorSecondsOf(server.pids.server);
  return [
    { ...RETURN, value: seconds },
    { what: '  of those, until it listens again', value: (startedAt - stoppedAt) / SECOND },
    { what: "  the server's processor time since it started", value: used },
    { what: "  the API's slowest answer meanwhile", value: Math.max(...waits), target: ['below', 10] },
    { what: '  its usual answer', value: median(waits) },
    { what: '  for a renewal after that', value: await renewOne(server) },
    { what: 'Memory then, MiB', value: await memoryOf(server.pids.server, server.pids.temporal) },
  ];
}

function renewOne(server: OwnServer): Promise<number> {
  const request = { name: proxyOf(Math.floor(Math.random() * SITES)), role: 'proxy-identity' };
  return secondsFor(async () => {
    const { outcomes } = await server.operate<ResultOf<'renewCertificates'>>('/renewals', request);
    if (outcomes[0]?.state !== 'renewed')
      throw new Error(`${request.name} was not renewed: ${JSON.stringify(outcomes)}`);
  });
}

/** Processor time and requests are averages, and memory is the most that any of its samples shows. */
async function loadDuring(server: OwnServer, work: () => Promise<unknown>): Promise<Load> {
  const { pids } = server;
  const counts = (): Promise<number[]> =>
    Promise.all([
      ...[pids.server, pids.temporal, pids.store].map(processorSecondsOf),
      server.storeRequests(),
    ]);
  const memory = { server: 0, temporal: 0 };
  const sample = async (): Promise<void> => {
    for (const name of ['server', 'temporal'] as const)
      memory[name] = Math.max(memory[name], await memoryOf(pids[name]));
  };
  const before = await counts();
  const timer = setInterval(() => void sample(), 5 * SECOND);
  const seconds = await secondsFor(work);
  clearInterval(timer);
  const [own = NaN, temporal = NaN, store = NaN, requests = NaN] = (await counts()).map(
    (count, index) => (count - (before[index] ?? NaN)) / seconds,
  );
  return { cores: { server: own, temporal, store }, memory, requests };
}

async function untilAllHeard({ api }: OwnServer, since: number): Promise<void> {
  // Each look costs the server as much as an operator's list does, so it goes on from the first that was missing.
  let offset = 0;
  const allAreBack = async (): Promise<true | undefined> => {
    while (offset < 2 * SITES) {
      const { systems } = await api.call<SystemsPage>('GET', `/systems?offset=${offset}&limit=1000`);
      const isBack = ({ lastContact = '', health }: SystemsPage['systems'][number]): boolean =>
        Date.parse(lastContact) > since && health === 'ok';
      const missing = systems.find((each) => !isBack(each));
      if (missing && Date.now() - since > 5 * MINUTE) throw new Error(`Not back: ${JSON.stringify(missing)}`);
      if (missing) return undefined;
      offset += 1000;
    }
    return true;
  };
  await pollFor(allAreBack, 2 * SECOND);
}
