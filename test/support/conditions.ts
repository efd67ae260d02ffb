import { setTimeout } from 'node:timers/promises';

const unless = (reason: string | undefined) => (name: string, body: () => void) =>
  reason ? describe.skip(`${name} (${reason})`, body) : describe(name, body);

/** Under CI, `prepare.ts` has already failed the run if either would skip. */
export const describeWithLab = unless(process.env.TEST_WITHOUT_LAB);
export const describeWithS3 = unless(process.env.TEST_WITHOUT_S3);

/** Repeats a check until it stops throwing. The limit only turns a hang into the check's own failure. */
export async function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  const deadline = Date.now() + 180_000;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await setTimeout(150);
  }
}

/** Gives a way to declare tests that run one after another, and beside those of other threads. A failure ends the thread. */
export function thread(subject: string) {
  let last = Promise.resolve();
  let bound = 0;
  return (name: string, body: () => Promise<void>) => {
    const run = () =>
      (last = last.then(body, () => Promise.reject(new Error('An earlier test of this thread failed.'))));
    // Its time includes that of all before it, so the bound on hangs grows with the thread.
    bound += 20 * 60_000;
    test.concurrent(`${subject} ${name}`, run, bound);
  };
}
