import { z } from 'zod';
import type { Subject } from './names';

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
