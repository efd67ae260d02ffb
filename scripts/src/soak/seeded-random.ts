import { sha256 } from '../../../adapters/pki/digest';

/**
 * Random choices that follow from a seed. Each loop has its own instance, so others' timing cannot change its choices.
 */
export class SeededRandom {
  private draws = 0;

  constructor(private readonly seed: string) {}

  between(least: number, most: number): number {
    return least + (parseInt(sha256(`${this.seed}/${this.draws++}`).slice(0, 12), 16) % (most - least + 1));
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)] as Item;
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.between(0, left.length - 1), 1));
  }
}
