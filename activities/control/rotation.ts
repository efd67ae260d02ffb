import { statusOf } from '../../model/certificates/renewal-policy';
import type { CaName, CertificateRef, Role, Stragglers } from '../../model/certificates/requests';
import { checkRotatable } from '../../services/certificates/issuing';
import type { Services } from '../../services/services';

const MAX_LISTED = 200;

const SITES_OF: Record<CaName, Role[]> = { fleet: ['node', 'proxy'], serving: ['proxy'] };

interface Named {
  ca: CaName;
}

export const rotationActivities = ({ fleet, register }: Services) =>
  ({
    async announceRoot({ ca }: Named): Promise<{ fingerprint: string; signing: boolean }> {
      await checkRotatable(fleet, ca);
      return fleet.authorities.announce(ca);
    },

    withdrawRoot({ ca }: Named): Promise<void> {
      return fleet.authorities.withdraw(ca);
    },

    promoteRoot({ ca }: Named): Promise<void> {
      return fleet.authorities.promote(ca);
    },

    retireRoot({ ca }: Named): Promise<void> {
      return fleet.authorities.retire(ca);
    },

    async findStragglers({ ca }: Named): Promise<Stragglers> {
      const old = (await fleet.authorities.read()).roots[ca].slice(1).map(({ fingerprint }) => fingerprint);
      const behind: CertificateRef[] = [];
      for await (const { entries } of register.pages()) {
        for (const entry of entries) {
          const { root, state } = statusOf(entry, fleet.policy, Date.now());
          // A site whose record is damaged cannot have been renewed, so it counts like one that is offline.
          const unread = entry.unreadable !== undefined && SITES_OF[ca].includes(entry.role);
          if (unread || (!entry.withoutTls && old.includes(root ?? '') && state !== 'revoked'))
            behind.push(entry);
        }
      }
      return {
        count: behind.length,
        listed: behind.slice(0, MAX_LISTED).map(({ role, name }) => ({ role, name })),
      };
    },
  }) as const;
