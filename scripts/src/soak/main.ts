/** Ordinary work under one fault after another, and then checks. It takes --minutes N and --seed WORD. */
import { randomBytes } from 'node:crypto';
import { parseArgs } from 'node:util';
import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import { runToExit } from '../../../workers/entry';
import { down } from '../lab';
import { growth, leakedSecrets, orphans, unexplainedOperations, usageNow, type Usage } from './checks';
import { FaultInjector } from './fault-injector';
import { HOSTS, startFleet } from './fleet';
import { SeededRandom } from './seeded-random';
import { Work } from './work';

runToExit(async () => {
  const options = {
    minutes: { type: 'string', default: '20' },
    seed: { type: 'string', default: randomBytes(4).toString('hex') },
  } as const;
  const { minutes, seed } = parseArgs({ options }).values;
  if (!(Number(minutes) >= 1 && Number(minutes) <= 1440))
    throw new Error('--minutes: must be a number from 1 to 1440');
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
  for (const third of [1, 2, 3]) {
    const over = AbortSignal.timeout(Math.round(duration / 3));
    await Promise.all([
      faults.run(new SeededRandom(`${seed}/${third}`), third > 1, over),
      keepWorking(work, `${seed}/${third}`, over),
    ]);
    if (third > 1) usages.push(await usageNow());
  }

  const { whole, cutShort, wrong } = work.downloads;
  say(
    `${work.acknowledged.length} operations; ${whole} whole downloads, and ${cutShort} that failed or were cut short`,
  );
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
 * Repeats a check until it passes or time is up: a node cleans up at its next check-in, and a renewal may be running.
 */
async function eventually(check: () => Promise<string[]>): Promise<string[]> {
  const timeout = AbortSignal.timeout(3 * MINUTE);
  for (;;) {
    const problems = await check();
    if (problems.length === 0 || timeout.aborted) return problems;
    await pause(3 * SECOND);
  }
}
