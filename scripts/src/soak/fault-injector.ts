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
  /** When the last fault ended that kept a site from the server. Infinite while one lasts. */
  connectedSince = 0;
  private remaining: Fault[] = [];
  private readonly tried = new Set<string>();
  private readonly injected = new Set<string>();

  /** The faults in `first` come before the random ones, so that even a short soak has them. */
  async run(random: SeededRandom, first: Fault[], spareServer: boolean, over: AbortSignal): Promise<void> {
    for (const fault of first) await this.inject(fault, random, over);
    for (let turn = 1; ; turn++) {
      await pause(random.between(2, 10) * SECOND, over);
      if (over.aborted) return;
      const killsServer = !spareServer && turn % KILL_SERVER_EVERY === 0;
      await this.inject(killsServer ? SERVER_KILLED : this.nextFault(random), random, over);
    }
  }

  neverInjected(): string[] {
    return [...this.tried].filter((name) => !this.injected.has(name));
  }

  private async inject(fault: Fault, random: SeededRandom, over: AbortSignal): Promise<void> {
    const { name, inject, disconnects, lasts = random.between(5, 35) * SECOND } = fault;
    say(`${new Date().toISOString().slice(11, 19)} ${name}`);
    this.tried.add(name);
    if (disconnects) this.connectedSince = Infinity;
    try {
      await inject(() => pause(lasts, over), random);
      this.injected.add(name);
    } catch (error) {
      // Its target may still be down from the last one.
      say(`  but not as planned: ${messageOf(error)}`);
    }
    if (disconnects) this.connectedSince = Date.now();
  }

  private nextFault(random: SeededRandom): Fault {
    const [fault = SERVER_KILLED, ...rest] =
      this.remaining.length > 0 ? this.remaining : random.shuffled(OTHER_FAULTS);
    this.remaining = rest;
    return fault;
  }
}
