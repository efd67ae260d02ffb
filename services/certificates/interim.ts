import { appliesTo, nextInterim, rolledBack, withInterim } from '../../model/certificates/interim';
import type { Job } from '../../model/certificates/requests';
import type { Fqdn } from '../../model/values/names';
import type { Services } from '../services';

export interface InterimRenewal {
  /** The fingerprint of the interim certificate that the container should present, if there is one. */
  fingerprint?: string;
  /** Whether this renewal issued that certificate. */
  issued: boolean;
  /** Whether any container has ever enrolled as this proxy. */
  enrolled: boolean;
}

/** Renewal for a proxy whose lock another operation holds. These steps never write the proxy's record. */
export const interimRenewals = ({ fleet, revisions }: Services) =>
  ({
    /** Gives nothing for a proxy that has been removed or revoked. */
    async issueInterimCertificate({
      fqdn,
      reason,
      replaces,
    }: { fqdn: Fqdn } & Pick<Job, 'reason' | 'replaces'>): Promise<InterimRenewal | undefined> {
      const [record, stored] = await Promise.all([fleet.proxies.get(fqdn), revisions.interim.get(fqdn)]);
      const current = record?.current;
      if (!current || (await revisions.isRevoked(fqdn, current))) return undefined;

      let interim = appliesTo(stored, current) ? stored : undefined;
      const successor = await revisions.successor(fqdn, withInterim(current, interim), { reason, replaces });
      if (successor && replaces !== undefined) {
        interim = nextInterim(interim, replaces, successor);
        await revisions.interim.put(fqdn, interim);
      }
      return {
        fingerprint: interim?.certificate.fingerprint,
        // An earlier attempt of this step may have made it.
        issued: interim !== undefined && interim.supersedes.at(-1) === replaces,
        enrolled: (await fleet.enrolments.get(fqdn)) !== undefined,
      };
    },

    async dropInterimCertificate({ fqdn, fingerprint }: { fqdn: Fqdn; fingerprint?: string }): Promise<void> {
      const interim = await revisions.interim.get(fqdn);
      if (!interim || interim.certificate.fingerprint !== fingerprint) return;
      const before = rolledBack(interim);
      await (before ? revisions.interim.put(fqdn, before) : revisions.interim.delete(fqdn));
    },
  }) as const;
