/** Points in time as people type them: how long ago, a date, or a time. */
import { z } from 'zod';
import { Broken, typedText } from './parse';
import { DAY, millisecondsOf } from './quantities';

const isDate = (text: string): boolean => z.iso.date().safeParse(text).success;

/** A time with no zone is in UTC, as are the times that the CLI prints. */
export const moment = typedText((text): string | Broken => {
  if (isDate(text) || millisecondsOf(text) > 0) return text;
  const [, date = '', clock = '', seconds = ':00', zone = 'Z'] =
    /^(\S{10})[T ](\d\d:\d\d)(:[\d.]+)? ?(?:UTC|(Z|[+-]\d\d:\d\d))?$/.exec(text.toUpperCase()) ?? [];
  return (
    z.iso.datetime({ offset: true }).safeParse(`${date}T${clock}${seconds}${zone}`).data ??
    new Broken(
      'must be how long ago, such as 90m or 7d; a date, such as 2026-03-01; or a time, such as 2026-03-01T17:45Z',
    )
  );
});

export function timeOf(text: string, now: number): number {
  return Math.max(0, /^\d{4}-/.test(text) ? Date.parse(text) : now - millisecondsOf(text));
}

export const period = {
  since: moment.optional().describe('How long ago, such as 7d, or a date or a time in UTC'),
  until: moment.optional().describe('Likewise. A date includes that day.'),
};

/** `from` is in it, and `to` is not. */
export interface Span {
  from: number;
  to: number;
}

export function spanOf({ since, until }: { since?: string; until?: string }, now: number): Span {
  return {
    from: since === undefined ? 0 : timeOf(since, now),
    to: until === undefined ? Infinity : timeOf(until, now) + (isDate(until) ? DAY : 0),
  };
}
