/** Ordinary work under one fault after another, and then checks. It takes --minutes N and --seed WORD. */
import { randomBytes } from 'node:crypto';
import { parseArgs } from 'node:util';
import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import { runToExit } from '../../../workers/entry';
import { down } from '../lab';
import { growth, leakedSecrets, orphans, unexplainedOperations, usageNow, type Usage } from './checks';
import { Dice } from './dice';
import { HOSTS, startFleet } from './fleet';
import { Mishaps } from './mishaps';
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

  const complaints = await soak(Number(minutes) * MINUTE, seed);
  if (complaints.length > 0)
    throw new Error(
      `With the seed ${seed}:\n${complaints.join('\n')}\nThe lab is left up, to be looked into.`,
    );
  await down();
  say('All is well');
});

async function soak(duration: number, seed: string): Promise<string[]> {
  const fleet = await startFleet();
  const work = new Work(fleet.api);
  await work.prepare(new Dice(seed));

  // The server is killed in the first third alone, so that it is one process at both looks at its size.
  const mishaps = new Mishaps();
  const usages: Usage[] = [];
  for (const third of [1, 2, 3]) {
    const over = AbortSignal.timeout(Math.round(duration / 3));
    await Promise.all([
      mishaps.strike(new Dice(`${seed}/${third}`), third > 1, over),
      keepWorking(work, `${seed}/${third}`, over),
    ]);
    if (third > 1) usages.push(await usageNow());
  }

  const { whole, cutShort, wrong } = work.downloads;
  say(
    `${work.acknowledged.length} operations; ${whole} whole downloads, and ${cutShort} that failed or were cut short`,
  );
  const dice = new Dice(seed);
  const silentProxies = async (): Promise<string[]> =>
    (
      await Promise.all(
        HOSTS.map(async (host) =>
          (await work.download(host, dice)) ? [] : `The proxy on ${host.name} does not serve`,
        ),
      )
    ).flat();
  return [
    ...mishaps.neverStruck().map((name) => `It never worked that ${name}`),
    ...(await unexplainedOperations(fleet, work.acknowledged)),
    ...(await onceSettled(() => orphans(fleet))),
    ...(await onceSettled(silentProxies)),
    ...wrong.map((url) => `${url} had wrong bytes`),
    ...(await leakedSecrets(fleet)),
    ...growth(usages[0] ?? [], usages[1] ?? []),
  ];
}

async function keepWorking(work: Work, seed: string, over: AbortSignal): Promise<void> {
  const keepDoing = async (
    name: string,
    rest: number,
    act: (dice: Dice) => Promise<unknown>,
  ): Promise<void> => {
    const dice = new Dice(`${seed}/${name}`);
    while (!over.aborted) {
      // What was refused, or could not be asked, was never promised.
      await act(dice).catch(() => undefined);
      await pause(rest, over);
    }
  };
  await Promise.all([
    keepDoing('operator', 2 * SECOND, (dice) => work.operate(dice)),
    ...HOSTS.map((host) => keepDoing(host.name, SECOND / 2, (dice) => work.download(host, dice))),
  ]);
}

/** A node clears up at its next check-in, and a renewal may be under way. */
async function onceSettled(check: () => Promise<string[]>): Promise<string[]> {
  const patience = AbortSignal.timeout(3 * MINUTE);
  for (;;) {
    const complaints = await check();
    if (complaints.length === 0 || patience.aborted) return complaints;
    await pause(3 * SECOND);
  }
}
