/**
 * An idle site holds one quiet connection to the gateway, and no poll. Each side sends one word on a line. Old workers
 * stay in the field, so words are only ever added, and an unknown one is ignored.
 */
import { HOUR, MINUTE, SECOND } from '../values/quantities';

export const STANDBY_PATH = '/v1/standby';

/** A site's beat says whether its last check-in is still true. The server answers each. */
export const BEATS = { unchanged: 'same', unsure: 'here' } as const;

export const ORDERS = { none: 'ok', checkIn: 'check-in', poll: 'poll' } as const;
export type Order = (typeof ORDERS)[keyof typeof ORDERS];

/** Under a minute, after which the kernel would add probes of its own. */
export const BEAT_EVERY = 55 * SECOND;
export const ANSWER_WITHIN = 25 * SECOND;

/** Two missed beats. It is less than the time after which a node is offline, which other servers learn only by this. */
export const SILENT_AFTER = 2 * BEAT_EVERY + ANSWER_WITHIN;

/** Longer than a heartbeat's timeout and the longest pause between a step's attempts, for which nobody wakes a site. */
export const AWAKE_FOR = MINUTE;

/** For what changes slowly, such as free space, and in case the server has lost the last check-in. */
export const CHECK_IN_AT_LEAST_EVERY = HOUR;

/** Soon after a short break, and with a random part, so that a fleet does not return in one second. */
export function reconnectDelay(downFor: number, random: number): number {
  return Math.min(Math.max(downFor / 4, SECOND), 30 * SECOND) * (1 - random / 2);
}
