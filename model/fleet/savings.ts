/** How many bytes the proxies' caches kept off their links, over a range of days in UTC. */
import { z } from 'zod';
import { invalid } from '../errors';
import { selector } from '../values/labels';
import { DAY } from '../values/quantities';

const MONTHS_KEPT = 13;
const DAYS_BY_DEFAULT = 30;

const date = z.string().trim().pipe(z.iso.date('must be a date, such as 2026-03-01'));

export const savingsQuery = z.strictObject({
  selector: selector.optional(),
  from: date.optional().describe(`The first day. The default is ${DAYS_BY_DEFAULT} days in all.`),
  to: date.optional().describe('The last day. The default is today.'),
  month: z
    .string()
    .trim()
    .regex(/^(last|\d{4}-(0[1-9]|1[0-2]))$/, 'must be a month, such as 2026-03, or "last"')
    .optional()
    .describe('In place of "from" and "to": a month such as 2026-03, or "last"'),
});

export type SavingsQuery = z.output<typeof savingsQuery>;

const bytes = z.object({
  servedBytes: z.number().describe('What clients got'),
  fetchedBytes: z.number().describe('What crossed the links for that, with what was warmed'),
  savedBytes: z.number(),
});

export const savingsView = bytes.extend({
  from: z.iso.date(),
  to: z.iso.date(),
  days: z.array(bytes.extend({ day: z.iso.date() })),
});

export type SavingsView = z.output<typeof savingsView>;

/** One proxy's bytes on one day. A pair keeps a day of 5,000 proxies small. */
export const traffic = z.tuple([z.number().describe('Served'), z.number().describe('Fetched')]);
export type Traffic = z.output<typeof traffic>;

export const dayOf = (time: number): string => new Date(time).toISOString().slice(0, 10);

export function daysFrom(first: string, last: string): string[] {
  const length = (Date.parse(last) - Date.parse(first)) / DAY + 1;
  return Array.from({ length }, (_, index) => dayOf(Date.parse(first) + index * DAY));
}

export function firstKeptDay(now: number): string {
  return dayOf(startOfMonth(now, -MONTHS_KEPT));
}

export function rangeOf({ from, to, month }: SavingsQuery, now: number): { from: string; to: string } {
  if (month !== undefined) {
    if (from ?? to) throw invalid('month: cannot be given with "from" or "to"');
    const start = month === 'last' ? startOfMonth(now, -1) : Date.parse(month);
    return checked('month', dayOf(start), dayOf(startOfMonth(start, 1) - DAY), now);
  }
  const last = to ?? dayOf(now);
  return checked('from', from ?? dayOf(Date.parse(last) - (DAYS_BY_DEFAULT - 1) * DAY), last, now);
}

export function sumOf(all: Traffic[]): Traffic {
  return all.reduce(([served, fetched], each) => [served + each[0], fetched + each[1]], [0, 0]);
}

/** What is warmed on one day is served on later ones, so the whole is not the sum of the days' savings. */
export function viewOfSavings(range: { from: string; to: string }, days: [string, Traffic][]): SavingsView {
  const bytesOf = ([servedBytes, fetchedBytes]: Traffic): z.output<typeof bytes> => ({
    servedBytes,
    fetchedBytes,
    savedBytes: Math.max(0, servedBytes - fetchedBytes),
  });
  return {
    ...range,
    ...bytesOf(sumOf(days.map(([, each]) => each))),
    days: days.map(([day, each]) => ({ day, ...bytesOf(each) })),
  };
}

function checked(field: string, from: string, to: string, now: number): { from: string; to: string } {
  const last = to < dayOf(now) ? to : dayOf(now);
  if (from > last) throw invalid(`${field}: starts after ${last}`);
  if (from < firstKeptDay(now))
    throw invalid(
      `${field}: must start on ${firstKeptDay(now)} or later, since ${MONTHS_KEPT} months are kept`,
    );
  return { from, to: last };
}

function startOfMonth(time: number, later: number): number {
  const date = new Date(time);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + later);
}
