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
