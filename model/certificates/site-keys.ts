/** Which of a site's keys the gateway accepts while the site renews its identity certificate. */

import { z } from 'zod';
import { MINUTE } from '../values/quantities';
import { randomId, sha256Hex } from './identity';

/** How long the previous key stays valid. Open polls stay on the old connection, for up to 70 seconds. */
export const OVERLAP = 2 * MINUTE;

/** A site's identity certificate. It is stored apart from the site's record, because renewal takes no lock. */
export const issuedCertificate = z.object({
  format: z.literal(1),
  incarnation: randomId,
  /** The certificate that the site is known to use. */
  pem: z.string(),
  /** The key digest of a certificate that was issued since, which the site may or may not have started to use. */
  offered: sha256Hex.optional(),
  previous: z.object({ keyDigest: sha256Hex, until: z.number() }).optional(),
});

export type IssuedCertificate = z.output<typeof issuedCertificate>;

export interface Key {
  keyDigest: string;
  notBefore: number;
}

/**
 * `newer` is a key that is not on record and that was certified later than the recorded one. That happens after the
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
