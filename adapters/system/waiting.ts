import { setTimeout } from 'node:timers/promises';

/** Sleeps, but wakes quietly as soon as the signal fires. */
export async function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(milliseconds, undefined, { signal }).catch(() => undefined);
}

/** Looks again and again until there is something to return. Throws the signal's reason when it fires. */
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

/** Runs waits side by side. The first to end decides, and the others are told to stop. */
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
    // Not `once`: a library that finds itself the only listener left raises the signal again.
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
