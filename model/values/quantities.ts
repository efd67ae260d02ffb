import prettyMilliseconds from 'pretty-ms';
import { z } from 'zod';
import { Broken, typedText, type TypedText } from './parse';
import { quoted } from './text';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const TIME_UNITS: [spelling: RegExp, milliseconds: number][] = [
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, MINUTE],
  [/^(h|hrs?|hours?)$/, HOUR],
  [/^(d|days?)$/, DAY],
  [/^(w|weeks?)$/, 7 * DAY],
];

/** Reads "90s", "14 days" or "1h30m". NaN if a part has no known unit. */
export function millisecondsOf(text: string): number {
  let total = 0;
  const rest = text
    .toLowerCase()
    .replace(/(\d+(?:\.\d+)?)\s*([a-z]+)\s*/g, (_, count: string, unit: string) => {
      total += Number(count) * (TIME_UNITS.find(([spelling]) => spelling.test(unit))?.[1] ?? NaN);
      return '';
    });
  return rest === '' && text !== '' ? total : NaN;
}

export function formatDuration(milliseconds: number): string {
  const wholeSeconds = Math.round(milliseconds / SECOND) * SECOND;
  return wholeSeconds === 0 ? '0s' : prettyMilliseconds(wholeSeconds, { hideYear: true }).replaceAll(' ', '');
}

function duration(least: number, most: number): TypedText<string> {
  return typedText((text): string | Broken => {
    const milliseconds = text === '0' ? 0 : millisecondsOf(text);
    if (Number.isNaN(milliseconds))
      return new Broken('must be a number with a unit, such as 30m, 12h or 14d');
    if (milliseconds < least || milliseconds > most)
      return new Broken(`must be between ${formatDuration(least)} and ${formatDuration(most)}`);
    return formatDuration(milliseconds);
  });
}

export const secretLifetime = duration(SECOND, 90 * DAY);
export const tokenLifetime = duration(SECOND, 3650 * DAY);
export const signInLifetime = duration(SECOND, 30 * DAY);
export const waitingTime = duration(SECOND, 30 * DAY);
export const certificateLifetime = duration(5 * SECOND, 3650 * DAY);
export const gracePeriod = duration(0, 3650 * DAY);
export const credentialsLifetime = duration(SECOND, 7 * DAY);
export const keepingTime = duration(DAY, 36_500 * DAY);
export const offlineTime = duration(0, 365 * DAY);
export const lookBack = duration(SECOND, 3650 * DAY);

type Quantity = z.ZodType<number, number | string>;

/** A number in JSON, or its text on a command line. */
function quantity(read: (text: string) => number, least: number, most: number, rule: string): Quantity {
  return z.union([z.number(), z.string()], rule).transform((typed, context) => {
    const value = read(String(typed).trim());
    if (Number.isInteger(value) && value >= least && value <= most) return value;
    context.addIssue({ code: 'custom', message: `${quoted(String(typed))} ${rule}` });
    return z.NEVER;
  });
}

export function wholeNumber(least: number, most: number): Quantity {
  const read = (text: string): number => (/^\d+$/.test(text) ? Number(text) : NaN);
  return quantity(read, least, most, `must be a whole number from ${least} to ${most}`);
}

/** A boolean in JSON, or a word such as "yes" in a file. */
export const flag = z.union([z.boolean(), z.stringbool()], 'must be true or false');

export const port = wholeNumber(1, 65535);

export const megabytes = quantity(
  (text) => {
    // "1,000" and "1.000" mean different things in different countries, so neither is read.
    const [, count, unit = 'm'] = /^(\d+)\s*(?:([mgt])(?:i?b)?)?$/i.exec(text) ?? [];
    return Number(count) * 1024 ** 'mgt'.indexOf(unit.toLowerCase());
  },
  1,
  1024 ** 3,
  'must be a whole number of megabytes with no separators, such as 2048 or 100GB',
);
