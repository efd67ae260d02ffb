import type { CaName, Stragglers } from '../../model/certificates/requests';
import { checkRotatable } from '../../services/certificates/issuing';
import type { Services } from '../../services/services';

const MAX_LISTED = 200;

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
      const behind = (await register.statuses()).filter(
        ({ root, state }) => old.includes(root ?? '') && state !== 'revoked',
      );
      return {
        count: behind.length,
        listed: behind.slice(0, MAX_LISTED).map(({ role, name }) => ({ role, name })),
      };
    },
  }) as const;
