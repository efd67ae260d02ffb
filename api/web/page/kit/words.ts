/** Numbers, times and names as the page writes them. */
import { DAY, HOUR, MINUTE } from '../../../../model/values/quantities';

const relative = new Intl.RelativeTimeFormat('en', { numeric: 'always' });

export function formatCount(count: number): string {
  return count.toLocaleString('en');
}

/** Such as "1 node" or "5,000 proxies". */
export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${count === 1 ? noun : `${noun.replace(/(?<![aeiou])y$/, 'ie')}s`}`;
}

/** One name, or a count of many. */
export function named(names: string[], noun: string): string {
  return names.length === 1 ? names.join() : counted(names.length, noun);
}

export function formatShare(share: number): string {
  return `${Math.round(100 * share)}%`;
}

export function formatRelative(at: string, now: number): string {
  const ahead = Date.parse(at) - now;
  const distance = Math.abs(ahead);
  if (distance < MINUTE) return ahead > 10_000 ? 'within a minute' : 'just now';
  if (distance > 2 * DAY) return relative.format(Math.round(ahead / DAY), 'day');
  if (distance > 2 * HOUR) return relative.format(Math.round(ahead / HOUR), 'hour');
  return relative.format(Math.round(ahead / MINUTE), 'minute');
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** "dryRun" and "no-quorum" as "dry run" and "no quorum". */
export function spaced(name: string): string {
  return name.replace(/(?<=[a-z])(?=[A-Z])|-/g, ' ').toLowerCase();
}

export function pairsOf(labels: Record<string, string> = {}): string[] {
  return Object.entries(labels).map((label) => label.join('='));
}
