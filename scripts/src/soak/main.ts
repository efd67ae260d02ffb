/** Ordinary work under one fault after another, and then checks. It takes --minutes N and --seed WORD. */
import { randomBytes } from 'node:crypto';
import { parseArgs } from 'node:util';
import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import { runToExit } from '../../../workers/entry';
import { down } from '../lab';
import { retireGatewayName } from '../lab/renaming';
import {
  growth,
  leakedSecrets,
  orphans,
  sitesOnOldAddress,
  unexplainedOperations,
  unhealthy,
  usageNow,
  type Usage,
} from './checks';
import { FaultInjector } from './fault-injector';
import { GATEWAY_RENAMED, LONG_FAULTS } from './faults';
import { GATEWAY_NAMES, HOSTS, startFleet } from './fleet';
import { HonestyCheck } from './honesty';
import { SeededRandom } from './seeded-random';
import { Work } from './work';

runToExit(async () => {
  const options = {
    minutes: { type: 'string', default: '20' },
    seed: { type: 'string', default: randomBytes(4).toString('hex') },
  } as const;
  const { minutes, seed } = parseArgs({ options }).values;
  if (!(Number(minutes) >= 5 && Number(minutes) <= 1440))
    throw new Error('--minutes: must be a number from 5 to 1440');
  say(`Seed ${seed}`);

  const problems = await soak(Number(minutes) * MINUTE, seed);
  if (problems.length > 0)
    throw new Error(`With the seed ${seed}:\n${problems.join('\n')}\nThe lab is left up, to be looked into.`);
  await down();
  say('All is well');
});

async function soak(duration: number, seed: string): Promise<string[]> {
  const fleet = await startFleet();
  const work = new Work(fleet.api);
  await work.prepare(new SeededRandom(seed));

  // The server is killed only in the first third, so that both measurements of its size are of the same process.
  const faults = new FaultInjector();
  const usages: Usage[] = [];
  const honesty = new HonestyCheck(fleet.api, () => faults.connectedSince);
  const leftBehind: string[] = [];
  for (const third of [1, 2, 3]) {
    const over = AbortSignal.timeout(Math.round(duration / 3));
    const first = third === 1 ? [GATEWAY_RENAMED] : LONG_FAULTS.slice(third - 2, third - 1);
    await Promise.all([
      faults.run(new SeededRandom(`${seed}/${third}`), first, third > 1, over),
      keepWorking(work, `${seed}/${third}`, over),
      honesty.run(over),
    ]);
    if (third > 1) usages.push(await usageNow());
    else {
      leftBehind.push(...(await eventually(() => sitesOnOldAddress(fleet))));
      await retireGatewayName(GATEWAY_NAMES.before);
    }
  }

  const { whole, cutShort, wrong } = work.downloads;
  say(
    `${work.acknowledged.length} operations; ${whole} whole downloads, and ${cutShort} that failed or were cut short`,
  );
  say(`Health was read ${honesty.occasions} times while a site's clients had failed for a minute`);
  const random = new SeededRandom(seed);
  const silentProxies = async (): Promise<string[]> =>
    (
      await Promise.all(
        HOSTS.map(async (host) =>
          (await work.download(host, random)) ? [] : `The proxy on ${host.name} does not serve`,
        ),
      )
    ).flat();
  return [
    ...faults.neverInjected().map((name) => `This fault could never be injected: ${name}`),
    ...(await unexplainedOperations(fleet, work.acknowledged)),
    ...(await eventually(() => orphans(fleet))),
    ...(await eventually(silentProxies)),
    ...leftBehind,
    ...honesty.problems(),
    ...(await eventually(() => unhealthy(fleet))),
    ...wrong.map((url) => `${url} had wrong bytes`),
    ...(await leakedSecrets(fleet)),
    ...growth(usages[0] ?? [], usages[1] ?? []),
  ];
}

async function keepWorking(work: Work, seed: string, over: AbortSignal): Promise<void> {
  const keepDoing = async (
    name: string,
    interval: number,
    act: (random: SeededRandom) => Promise<unknown>,
  ): Promise<void> => {
    const random = new SeededRandom(`${seed}/${name}`);
    while (!over.aborted) {
      // Failures are expected under faults. Only operations that the server acknowledged are checked afterwards.
      await act(random).catch(() => undefined);
      await pause(interval, over);
    }
  };
  await Promise.all([
    keepDoing('operator', 2 * SECOND, (random) => work.operate(random)),
    ...HOSTS.map((host) => keepDoing(host.name, SECOND / 2, (random) => work.download(host, random))),
  ]);
}

/**
 * Repeats a check until it passes or time is up: a site acts at its next check-in, and a renewal may be running.
 */
async function eventually(check: () => Promise<string[]>): Promise<string[]> {
  const timeout = AbortSignal.timeout(6 * MINUTE);
  for (;;) {
    const problems = await check();
    if (problems.length === 0 || timeout.aborted) return problems;
    await pause(3 * SECOND);
  }
}
