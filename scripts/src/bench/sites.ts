/** Hundreds of sites on one gateway: they join, get a proxy, renew, and come back after the server restarts. */
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { endOf } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import { pause, pollFor } from '../../../adapters/system/waiting';
import type { ResultOf } from '../../../model/operations/table';
import { AWAKE_FOR } from '../../../model/sites/standby';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import type { InvitationView, NodeView } from '../../../model/views';
import { tokenIn } from '../api';
import { peakMemoryOf, processorSecondsOf } from '../usage';
import { forEachOf, secondsFor, type Figure } from './figures';
import { OwnServer } from './own-server';

const SITES = Number(process.env.SITES ?? 500);
const PROCESSES = 4;

const nodeOf = (site: number): string => `shop${site}`;
const proxyOf = (site: number): string => `proxy.shop${site}.example.com`;

export function measureSites(): Promise<Figure[]> {
  return OwnServer.during((server) => {
    const processes = Array.from({ length: PROCESSES }, () =>
      server.adopt(
        spawn(process.execPath, [join(__dirname, 'simulated-sites.js'), server.folder], {
          stdio: ['pipe', 'inherit', 'inherit'],
        }),
      ),
    );
    const paste = (site: number, token: string): unknown =>
      processes[site % PROCESSES]?.stdin.write(`${token}\n`);
    const crashes = processes.map(async (child) =>
      Promise.reject(new Error(`A process of sites has ended: ${await endOf(child)}.`)),
    );
    return Promise.race([measure(server, paste), ...crashes]);
  });
}

async function measure(
  server: OwnServer,
  paste: (site: number, token: string) => unknown,
): Promise<Figure[]> {
  const figures: Figure[] = [];
  const stage = async (what: string, work: () => Promise<unknown>): Promise<void> => {
    figures.push({ what: `Seconds until ${SITES} sites ${what}`, value: await secondsFor(work) });
    say(`${SITES} sites ${what}, after ${figures.at(-1)?.value.toFixed(0) ?? ''} seconds`);
  };

  await stage('have joined', () =>
    forEachOf(SITES, async (site) => {
      const { joinCommand, operation } = await server.api.call<InvitationView>('POST', '/nodes', {
        name: nodeOf(site),
      });
      paste(site, tokenIn(joinCommand));
      await server.client.workflow.getHandle(operation.id).result();
    }),
  );
  await stage('have a proxy', () =>
    forEachOf(SITES, (site) =>
      server.operate('/proxies', { fqdn: proxyOf(site), node: nodeOf(site), server: 'up.example.com' }),
    ),
  );
  await stage('have renewed their three certificates', () =>
    forEachOf(SITES, async (site) => {
      for (const name of [nodeOf(site), proxyOf(site)]) {
        const { outcomes } = await server.operate<ResultOf<'renewCertificates'>>('/renewals', { name });
        if (outcomes.length === 0 || outcomes.some(({ state }) => state !== 'renewed'))
          throw new Error(`${name} was not renewed: ${JSON.stringify(outcomes)}`);
      }
    }),
  );
  await pause(2 * AWAKE_FOR);
  const load = await idleLoad(server);
  const peaks = [await peakMemoryOf(server.pids.server), await peakMemoryOf(server.pids.temporal)] as const;

  await server.restart();
  const restartedAt = Date.now();
  await stage('are back after a restart', () => allHeardSince(server, restartedAt));
  await stage('have each been woken for a step', () =>
    forEachOf(SITES, async (site) => {
      if (!(await server.execute('inspectProxy', `inspect-${site}`, { fqdn: proxyOf(site) })))
        throw new Error(`${proxyOf(site)} could not be woken.`);
    }),
  );
  return [
    ...figures,
    {
      what: "The server's peak memory, MiB",
      value: Math.max(peaks[0], await peakMemoryOf(server.pids.server)),
      target: ['below', 1024],
    },
    {
      what: "  its embedded Temporal's",
      value: Math.max(peaks[1], await peakMemoryOf(server.pids.temporal)),
    },
    ...load,
  ];
}

/** Measures processor use over a minute, in which every site beats once. */
function idleLoad({ pids }: OwnServer): Promise<Figure[]> {
  return Promise.all(
    Object.entries(pids).map(async ([name, pid]) => {
      const before = await processorSecondsOf(pid);
      await pause(MINUTE);
      return {
        what: `Cores that the idle sites keep busy in the ${name} process`,
        value: ((await processorSecondsOf(pid)) - before) / 60,
      };
    }),
  );
}

async function allHeardSince({ api, fleet }: OwnServer, time: number): Promise<void> {
  const isBack = (at: string | undefined): boolean => Date.parse(at ?? '') > time;
  const allAreBack = async (): Promise<true | undefined> =>
    ((await api.call<NodeView[]>('GET', '/nodes')).every(({ lastContact }) => isBack(lastContact)) &&
      (await fleet.statuses.all()).every(({ at }) => isBack(at))) ||
    undefined;
  await pollFor(allAreBack, SECOND, AbortSignal.timeout(5 * MINUTE));
}
