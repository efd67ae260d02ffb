import { setTimeout } from 'node:timers/promises';

/** Sleeps, but wakes quietly as soon as the signal fires. */
export async function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(milliseconds, undefined, { signal }).catch(() => undefined);
}

/** Calls `look` until it returns a value. Throws the signal's reason when the signal fires. */
export async function pollFor<Value>(
  look: () => Promise<Value | undefined>,
  interval: number,
  signal?: AbortSignal,
): Promise<Value> {
  for (;;) {
    signal?.throwIfAborted();
    const found = await look();
    if (found !== undefined) return found;
    await pause(interval, signal);
  }
}

/** Races the waits. The first to settle gives the result, and the others are aborted. */
export async function firstOf<Value>(
  outer: AbortSignal,
  waits: ((signal: AbortSignal) => Promise<Value>)[],
): Promise<Value> {
  const race = new AbortController();
  const stop = (): void => {
    race.abort(outer.reason);
  };
  if (outer.aborted) stop();
  outer.addEventListener('abort', stop);
  try {
    return await Promise.race(waits.map((wait) => wait(race.signal)));
  } finally {
    outer.removeEventListener('abort', stop);
    race.abort();
  }
}

/** Fires when the process is asked to stop. */
export function terminationSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT']) {
    // Not `once`: some libraries raise the signal again if theirs is the only listener left, which would kill us.
    process.on(name, () => {
      controller.abort();
    });
  }
  return controller.signal;
}

export async function fired(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return;
  await new Promise((resolve) => {
    signal.addEventListener('abort', resolve, { once: true });
  });
}
