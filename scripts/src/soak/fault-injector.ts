import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import { messageOf } from '../../../model/errors';
import { SECOND } from '../../../model/values/quantities';
import { OTHER_FAULTS, SERVER_KILLED, type Fault } from './faults';
import type { SeededRandom } from './seeded-random';

/** While the server may be killed at all, every fourth fault kills it. */
const KILL_SERVER_EVERY = 4;

/** Injects faults one after another, in random order. Each comes once before any comes again. */
export class FaultInjector {
  private remaining: Fault[] = [];
  private readonly tried = new Set<string>();
  private readonly injected = new Set<string>();

  async run(random: SeededRandom, spareServer: boolean, over: AbortSignal): Promise<void> {
    for (let turn = 1; ; turn++) {
      await pause(random.between(2, 10) * SECOND, over);
      if (over.aborted) return;
      const { name, inject } =
        !spareServer && turn % KILL_SERVER_EVERY === 0 ? SERVER_KILLED : this.nextFault(random);
      const lasts = random.between(5, 35) * SECOND;
      say(`${new Date().toISOString().slice(11, 19)} ${name}`);
      this.tried.add(name);
      try {
        await inject(() => pause(lasts, over), random);
        this.injected.add(name);
      } catch (error) {
        // Its target may still be down from the last one.
        say(`  but not as planned: ${messageOf(error)}`);
      }
    }
  }

  neverInjected(): string[] {
    return [...this.tried].filter((name) => !this.injected.has(name));
  }

  private nextFault(random: SeededRandom): Fault {
    const [fault = SERVER_KILLED, ...rest] =
      this.remaining.length > 0 ? this.remaining : random.shuffled(OTHER_FAULTS);
    this.remaining = rest;
    return fault;
  }
}
