/** Bandwidth caps and maintenance windows: how much of a site's network link background work may use, and when. */
import { TZDate } from '@date-fns/tz';
import { attempt } from '../errors';
import { Broken, typedText } from './parse';
import { DAY, MINUTE } from './quantities';

/** Bytes a second in "2Mbit", "512 kbps" or "1.5MB/s". NaN if the unit is missing, or could mean bits or bytes. */
export function bytesPerSecond(text: string): number {
  const [, count, prefix = '', binary, unit = ''] =
    /^(\d+(?:\.\d{1,2})?)\s*([kKmMgG])?(i)?([bB]its?(?:\/s)?|bps|b\/s|B\/s|Bps)$/.exec(text) ?? [];
  const scale = (binary ? 1024 : 1000) ** (prefix ? 1 + 'kmg'.indexOf(prefix.toLowerCase()) : 0);
  return (Number(count) * scale) / (/^B[/p]/.test(unit) ? 1 : 8);
}

export const bandwidth = typedText((text): string | Broken => {
  const rate = bytesPerSecond(text);
  if (Number.isNaN(rate)) return new Broken('must be a rate with its unit, such as 2Mbit or 500kB/s');
  return rate < 4000 ? new Broken('must be at least 32kbit') : text.replace(/\s/g, '');
});

const WINDOW = /^(\d{1,2})(?:[:.](\d\d))?\s*[-\u2013\u2014]\s*(\d{1,2})(?:[:.](\d\d))?\s+(\S+)$/;

/** The same hours every day, by the clocks of one time zone. */
export const maintenanceWindow = typedText((text): string | Broken => {
  const window = readWindow(text);
  if (!window) return new Broken('must be two times and a time zone, such as "22:00-05:00 Europe/Berlin"');
  if (window.opens === window.closes) return new Broken('opens and closes at the same time');
  if (!isTimeZone(window.zone))
    return new Broken('has an unknown time zone; give one such as Europe/Berlin or UTC');
  const clock = (minutes: number): string => new Date(minutes * MINUTE).toISOString().slice(11, 16);
  return `${clock(window.opens)}-${clock(window.closes)} ${window.zone}`;
});

export interface Span {
  from: number;
  until: number;
}

/** The window's current or next opening. Its times are local to the time zone, so they follow summer time. */
export function nextSpan(text: string, now: number): Span {
  const { opens = 0, closes = 0, zone = 'UTC' } = readWindow(text) ?? {};
  const today = new TZDate(now, zone);
  const at = (days: number, minutes: number): number =>
    new TZDate(today.getFullYear(), today.getMonth(), today.getDate() + days, 0, minutes, zone).getTime();
  for (let day = -1; ; day++) {
    const from = Math.max(at(day, opens), now);
    const until = at(opens < closes ? day : day + 1, closes);
    // A window inside the hour that summer time skips does not open on that day.
    if (from < until) return { from, until };
  }
}

/** Background work keeps to the cap, and runs only while every window is open. */
export interface Limits {
  bandwidth?: string;
  windows: string[];
}

export function stricterOf(settings: ({ bandwidth?: string; window?: string } | undefined)[]): Limits {
  const caps = settings.flatMap((each) => each?.bandwidth ?? []);
  return {
    bandwidth: caps.sort((a, b) => bytesPerSecond(a) - bytesPerSecond(b))[0],
    windows: [...new Set(settings.flatMap((each) => each?.window ?? []))],
  };
}

/** The current or next period in which all the windows are open. Returns undefined if they do not overlap. */
export function nextCommonSpan(windows: string[], now: number): Span | undefined {
  for (let time = now; time < now + 2 * DAY;) {
    const spans = windows.map((window) => nextSpan(window, time));
    const from = Math.max(time, ...spans.map((span) => span.from));
    if (from === time)
      return { from, until: Math.min(Number.MAX_SAFE_INTEGER, ...spans.map(({ until }) => until)) };
    time = from;
  }
  return undefined;
}

/**
 * Chooses the one window to send to a proxy, which asks again whenever that window opens or closes. It is the window
 * that opens last or, if all are open, the one that closes first.
 */
export function bindingWindow(windows: string[], now: number): string | undefined {
  const spans = windows.map((window) => ({ window, ...nextSpan(window, now) }));
  return spans.sort((a, b) => b.from - a.from || a.until - b.until)[0]?.window;
}

export function describeWindows(windows: string[], now: number): string | undefined {
  if (windows.length < 2) return windows[0];
  const conflict = nextCommonSpan(windows, now) ? '' : ', which never overlap; change one, or use --now';
  return `${windows.join(" and its node's ")}${conflict}`;
}

function readWindow(text: string): { opens: number; closes: number; zone: string } | undefined {
  const [, h1, m1, h2, m2, zone] = WINDOW.exec(text) ?? [];
  const minutes = (hour?: string, minute = '0'): number =>
    Number(minute) < 60 ? Number(hour) * 60 + Number(minute) : NaN;
  const opens = minutes(h1, m1);
  const closes = minutes(h2, m2);
  return zone !== undefined && opens <= 1440 && closes <= 1440
    ? { opens: opens % 1440, closes: closes % 1440, zone }
    : undefined;
}

function isTimeZone(timeZone: string): boolean {
  return attempt(() => new Intl.DateTimeFormat('en', { timeZone })) !== undefined;
}
