import { z } from 'zod';
import { BeachheadError } from '../errors';
import type { Subject } from '../values/names';

export const sha256Hex = z.string().regex(/^[\da-f]{64}$/, 'must be a SHA-256 digest in hexadecimal');

/** The form of fleet ids, incarnations and other random ids. */
export const randomId = z.string().regex(/^[\da-f-]{8,40}$/, 'must be an id in hexadecimal');

/** Who a site is. The incarnation is random, so a name that is used again revives no old certificate. */
export interface Identity {
  kind: Subject['kind'];
  name: string;
  incarnation: string;
}

export function identityUri(fleet: string, { kind, name, incarnation }: Identity): string {
  return `beachhead://${fleet}/${kind}/${name}/${incarnation}`;
}

/** Reads a certificate's alternative names, which must be one identity and nothing else. */
export function readIdentity(alternativeNames: string): (Identity & { fleet: string }) | undefined {
  const match = /^URI:beachhead:\/\/([\da-f-]+)\/(node|proxy)\/([\w.-]+)\/([\da-f-]+)$/.exec(
    alternativeNames,
  );
  if (!match) return undefined;
  const [, fleet = '', kind, name = '', incarnation = ''] = match;
  return { fleet, kind: kind as Identity['kind'], name, incarnation };
}

export function shutOut({ kind, name }: Identity): BeachheadError {
  return new BeachheadError(
    'Revoked',
    kind === 'node'
      ? `This host is no longer ${name}: the node was revoked, removed or replaced, or another host has renewed its key.`
      : `This container no longer speaks for ${name}: a newer one does, or the proxy was revoked, removed or has new keys.`,
  );
}

/**
 * Records which container currently acts as the proxy, when several were started from the same tarball. A container is
 * known by the digest of a random id that it makes at start-up. (`keyDigest` is the stored name; in older records it is
 * the digest of the container's key.)
 */
export const enrolment = z.object({
  format: z.literal(1),
  keyDigest: sha256Hex,
  earlier: z.array(sha256Hex),
});

type Enrolment = z.output<typeof enrolment>;

/**
 * Makes a container the current one. Returns undefined for a container that has been superseded: otherwise two running
 * containers would keep taking the identity from each other.
 */
export function withNewestKey(before: Enrolment | undefined, keyDigest: string): Enrolment | undefined {
  if (before?.keyDigest === keyDigest) return before;
  if (before?.earlier.includes(keyDigest)) return undefined;
  return { format: 1, keyDigest, earlier: before ? [before.keyDigest, ...before.earlier].slice(0, 100) : [] };
}
