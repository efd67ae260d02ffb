import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import { messageOf } from '../../../model/errors';
import { SECOND } from '../../../model/values/quantities';
import type { Dice } from './dice';
import { OTHER_FAULTS, SERVER_KILLED, type Fault } from './faults';

/** Every fourth, while the server may be killed at all. */
const SERVERS_TURN = 4;

/** Deals out faults one after another. Each comes once before any comes again. */
export class Mishaps {
  private deck: Fault[] = [];
  private readonly tried = new Set<string>();
  private readonly struck = new Set<string>();

  async strike(dice: Dice, spareServer: boolean, over: AbortSignal): Promise<void> {
    for (let turn = 1; ; turn++) {
      await pause(dice.between(2, 10) * SECOND, over);
      if (over.aborted) return;
      const { name, strike } = !spareServer && turn % SERVERS_TURN === 0 ? SERVER_KILLED : this.draw(dice);
      const lasts = dice.between(5, 35) * SECOND;
      say(`${new Date().toISOString().slice(11, 19)} ${name}`);
      this.tried.add(name);
      try {
        await strike(() => pause(lasts, over), dice);
        this.struck.add(name);
      } catch (error) {
        // Its target may still be down from the last one.
        say(`  but not as planned: ${messageOf(error)}`);
      }
    }
  }

  neverStruck(): string[] {
    return [...this.tried].filter((name) => !this.struck.has(name));
  }

  private draw(dice: Dice): Fault {
    const [fault = SERVER_KILLED, ...rest] = this.deck.length > 0 ? this.deck : dice.shuffled(OTHER_FAULTS);
    this.deck = rest;
    return fault;
  }
}
