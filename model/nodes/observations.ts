/** What a node sees of its proxies and its disk, and what it has repaired. All of it goes with each check-in. */
import { z } from 'zod';
import { randomId } from '../certificates/identity';
import { proxyLinks } from '../proxies/status';
import { fqdn } from '../values/names';

export const MAX_DETAIL_LENGTH = 500;
export const MAX_REPORTED_REPAIRS = 50;

const detail = z.string().max(MAX_DETAIL_LENGTH);

/** "starting" is a container that has only just been started or repaired, and has not answered yet. */
export const proxyCondition = z.enum([
  'serving',
  'starting',
  'missing',
  'stopped',
  'crash-loop',
  'not-serving',
]);
export type ProxyCondition = z.output<typeof proxyCondition>;

export const proxyObservation = z.object({
  condition: proxyCondition,
  /** A sentence with what is known of the cause, such as the log's last line or why a repair failed. */
  detail: detail.optional(),
  /** What the proxy answered at its health path. A container of release 1 answers without it. */
  links: proxyLinks.optional(),
});

export type ProxyObservation = z.output<typeof proxyObservation>;

export const repair = z.object({
  /** A repair is reported until a check-in succeeds, so the server may hear of it twice. */
  id: randomId,
  /** Absent if the container is one of the node's cluster role, such as the controller. */
  fqdn: fqdn.optional(),
  /** How many milliseconds before the check-in it was made. The host's clock may be wrong. */
  age: z.number().nonnegative(),
  /** A sentence that says what was found and what was done. */
  message: detail,
});

export type Repair = z.output<typeof repair>;

/** Of the file system that holds the engine's volumes. */
export const diskSpace = z.object({
  freeBytes: z.number().nonnegative(),
  totalBytes: z.number().nonnegative(),
});
export type DiskSpace = z.output<typeof diskSpace>;

/** Half of what a cache leaves free at most, so that a full cache alone is no alarm. */
export function isNearlyFull({ freeBytes, totalBytes }: DiskSpace): boolean {
  return freeBytes < Math.min(totalBytes / 10, 10 * 1024 ** 3);
}
