/** Which keys speak for a site while it goes from one to the next. */

import { z } from 'zod';
import { MINUTE } from '../values/quantities';
import { randomId, sha256Hex } from './identity';

/** Polls that are open stay on the old connection, and the longest lasts 70 seconds. */
export const OVERLAP = 2 * MINUTE;

/** A site's identity certificate. It stands apart from the site's record, because no lock is held for it. */
export const issuedCertificate = z.object({
  format: z.literal(1),
  incarnation: randomId,
  /** The one that the site is known to use. */
  pem: z.string(),
  /** The key of one that was issued since, which the site may or may not have taken up. */
  offered: sha256Hex.optional(),
  previous: z.object({ keyDigest: sha256Hex, until: z.number() }).optional(),
});

export type IssuedCertificate = z.output<typeof issuedCertificate>;

export interface Key {
  keyDigest: string;
  notBefore: number;
}

/**
 * `newer` is a key that the record does not know and that was certified after the one it has, as happens when the
 * store is restored from a backup.
 */
export type KeyStatus = 'last' | 'previous' | 'newer' | 'superseded';

export function statusOfKey(
  key: Key,
  held: Key,
  { offered, previous }: Pick<IssuedCertificate, 'offered' | 'previous'>,
  now: number,
): KeyStatus {
  if (key.keyDigest === held.keyDigest || key.keyDigest === offered) return 'last';
  if (key.keyDigest === previous?.keyDigest && now < previous.until) return 'previous';
  return key.notBefore > held.notBefore ? 'newer' : 'superseded';
}
