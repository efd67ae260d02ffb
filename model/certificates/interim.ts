/**
 * Only the holder of a proxy's lock may write its record, and a holder may wait for an offline node for months. A
 * certificate that is renewed meanwhile is stored beside the record, as an "interim" certificate, until the next
 * revision includes it.
 */
import { z } from 'zod';
import { revision, type Revision } from '../proxies/record';
import { sha256Hex } from './identity';

const certificate = revision.shape.certificate.unwrap();

export const interimCertificate = z.object({
  format: z.literal(1),
  certificate,
  /**
   * Fingerprints of the certificates that this one replaces, the newest last. It applies only to a revision whose own
   * certificate is among them.
   */
  supersedes: z.array(sha256Hex),
  /** The interim certificate to go back to, if this one fails its handshake. */
  previous: certificate.optional(),
});

export type InterimCertificate = z.output<typeof interimCertificate>;

export type Certified = Pick<Revision, 'certificate' | 'roots'>;

export function appliesTo(interim: InterimCertificate | undefined, { certificate: own }: Certified): boolean {
  return own !== undefined && interim?.supersedes.includes(own.fingerprint) === true;
}

/**
 * Returns the revision with the interim certificate in place of its own. The tarball does not contain that certificate,
 * so `roots` is cleared, which makes the next sweep pack the tarball again.
 */
export function withInterim<Kind extends Certified>(
  base: Kind,
  interim: InterimCertificate | undefined,
): Kind {
  return interim && appliesTo(interim, base)
    ? { ...base, certificate: interim.certificate, roots: undefined }
    : base;
}

/** `before` is the interim certificate that is in force, if one is. */
export function nextInterim(
  before: InterimCertificate | undefined,
  replaces: string,
  successor: InterimCertificate['certificate'],
): InterimCertificate {
  return {
    format: 1,
    certificate: successor,
    supersedes: [...(before?.supersedes ?? []), replaces],
    previous: before?.certificate,
  };
}

export function rolledBack({ previous, supersedes }: InterimCertificate): InterimCertificate | undefined {
  return previous && { format: 1, certificate: previous, supersedes: supersedes.slice(0, -1) };
}
