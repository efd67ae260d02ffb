/**
 * An idle site holds one quiet connection to the gateway, and no poll. Each side sends one word on a line. Old workers
 * stay in the field, so words are only ever added, and an unknown one is ignored.
 */
import { HOUR, MINUTE, SECOND } from '../values/quantities';

export const STANDBY_PATH = '/v1/standby';

/**
 * A site's beat says whether its last check-in is still true. `returned` says so too, and that the site may have missed
 * something since. The server answers each with `ORDERS.none` and its `returnSpread`.
 */
export const BEATS = { unchanged: 'same', returned: 'back', unsure: 'here' } as const;
export type Beat = (typeof BEATS)[keyof typeof BEATS];

/** `tunnel` is followed by a tunnel's id and its target. */
export const ORDERS = { none: 'ok', checkIn: 'check-in', poll: 'poll', tunnel: 'tunnel' } as const;

/** Under a minute, after which the kernel would add probes of its own. */
export const BEAT_EVERY = 55 * SECOND;
export const ANSWER_WITHIN = 25 * SECOND;

/** Two missed beats. It is less than the time after which a node is offline, which other servers learn only by this. */
export const SILENT_AFTER = 2 * BEAT_EVERY + ANSWER_WITHIN;

/** Longer than a heartbeat's timeout and the longest pause between a step's attempts, for which nobody wakes a site. */
export const AWAKE_FOR = MINUTE;

/** A server asks its sites to check in one after another, so that a whole fleet does not call in one second. */
export const CHECK_IN_SPACING = 50;

/** About what a reconnection costs a server, in milliseconds. */
const RETURN_SPACING = 10;

/** For what changes slowly, such as free space. The random part spreads sites that started together. */
export function routineDelay(random: number): number {
  return 6 * HOUR * (0.75 + random / 2);
}

/** The time over which a server wants its sites to return after it was away. None of them goes offline in that time. */
export function returnSpread(sites: number): number {
  return Math.min(sites * RETURN_SPACING, 100 * SECOND);
}

export function reconnectDelay(downFor: number, spread: number, random: number): number {
  const longest = Math.min(Math.max(downFor / 4, SECOND), 30 * SECOND);
  return spread > longest ? spread * (1 - random * 0.9) : longest * (1 - random / 2);
}
