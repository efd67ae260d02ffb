/** A container's log as lines with their times, so that a reader can go on where it stopped. */
import { z } from 'zod';
import { MAX_LOG_LINES } from '../limits';
import { moment, timeOf } from '../values/moments';
import { fqdn } from '../values/names';
import { flag, SECOND, wholeNumber } from '../values/quantities';
import { nodeRequest } from './record';

export const USUAL_LINES = 200;

/** Short enough for a proxy in front of the API, which may end a silent request after 30 seconds. */
export const WAIT_FOR_LINES = 20 * SECOND;

const isoTime = z.iso.datetime({ offset: true });

export const logsRequest = nodeRequest.extend({
  proxy: fqdn.optional().describe("Read this proxy's container, not the worker's"),
  tail: wholeNumber(1, MAX_LOG_LINES)
    .optional()
    .describe(`How many lines at most. The default is ${USUAL_LINES}, or with "since" the limit.`),
  since: moment.optional().describe('How long ago, a time, or the "next" of the last answer'),
  wait: flag.optional().describe('If there is no line yet, wait a while for one'),
});

/** What a node is asked. `after` is a stamp. */
export interface LogOrder {
  proxy?: string;
  tail: number;
  after?: string;
  wait?: boolean;
}

/** A stamp is a time in UTC with nine digits after the second, so stamps sort as text. */
export const logLine = z.object({ stamp: z.string(), text: z.string() });
export type LogLine = z.output<typeof logLine>;

export function stampOf(time: string | number): string {
  const date = new Date(time).toISOString();
  const [, fraction = ''] = /\.(\d{1,9})/.exec(typeof time === 'string' ? time : date) ?? [];
  return `${date.slice(0, 19)}.${fraction.padEnd(9, '0')}Z`;
}

export function orderOf({ proxy, tail, since, wait }: z.output<typeof logsRequest>, now: number): LogOrder {
  if (since === undefined) return { proxy, tail: tail ?? USUAL_LINES, wait };
  // A number would lose the nanoseconds of a "next", and repeat the last line.
  const after = stampOf(since.includes('T') ? since : timeOf(since, now));
  return { proxy, tail: tail ?? MAX_LOG_LINES, after, wait };
}

/** Docker writes the time in UTC, and Podman in the host's zone. */
export function linesOfEngine(log: string): LogLine[] {
  return timedLines(log, /^(\S+) ?([^]*)/);
}

export function linesOfServiceLog(log: string): LogLine[] {
  return timedLines(log, /^(?=(?:\{.*?"time":"|\S+ \[)([^"\]]+))([^]*)/);
}

/** The lines of containers that are gone, then the present one's. What both have is given once. */
export function joinLogs(earlier: LogLine[], since: string | undefined, present: LogLine[]): LogLine[] {
  return [...earlier.filter(({ stamp }) => since === undefined || stamp < since), ...present];
}

/**
 * Each line gets a later stamp than the one before. Podman gives whole seconds, and a reader who had seen one line of a
 * second would miss the rest. A line of a stack trace has no time at all.
 */
function timedLines(log: string, timeAndText: RegExp): LogLine[] {
  let stamp = stampOf(0);
  return (log.match(/[^\n]+/g) ?? []).map((line) => {
    const [, time = '', text = ''] = timeAndText.exec(line) ?? [];
    const own = isoTime.safeParse(time).success ? stampOf(time) : undefined;
    stamp = own !== undefined && own > stamp ? own : nanosecondAfter(stamp);
    return { stamp, text: own === undefined ? line : text };
  });
}

function nanosecondAfter(stamp: string): string {
  const nanoseconds = Math.min(Number(stamp.slice(20, 29)) + 1, 999_999_999);
  return `${stamp.slice(0, 20)}${String(nanoseconds).padStart(9, '0')}Z`;
}
