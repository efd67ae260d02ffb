import { Semaphore } from 'async-mutex';

export const MiB = 1024 * 1024;

export interface Figure {
  what: string;
  value: number;
  target?: [relation: 'at least' | 'below', bound: number];
}

export function meets({ value, target }: Figure): boolean {
  return !target || (target[0] === 'below' ? value < target[1] : value >= target[1]);
}

/** The median of the rounds or, given a baseline, the median of each round's ratio to that baseline. */
export function median(rounds: number[], baseline?: number[]): number {
  const values = rounds.map((value, round) => value / (baseline?.[round] ?? 1));
  return values.sort((a, b) => a - b)[values.length >> 1] ?? NaN;
}

export async function secondsFor(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** Does `work` for each number below `count`, with sixteen under way at any time. */
export async function forEachOf(count: number, work: (index: number) => Promise<unknown>): Promise<void> {
  const places = new Semaphore(16);
  await Promise.all(Array.from({ length: count }, (_, index) => places.runExclusive(() => work(index))));
}
