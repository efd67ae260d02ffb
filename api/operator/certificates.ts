/** Routes that list, renew and revoke certificates, and rotate their CAs. */

import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operation-views';
import { jobsAskedFor } from '../../model/certificates/renewal-policy';
import { certificateStatus, holderOf, nothingToRevoke } from '../../model/certificates/requests';
import { checkControl } from '../../model/fleet/confinement';
import { concernsTheFleet } from '../../model/fleet/permissions';
import { checkRotatable } from '../../services/certificates/issuing';
import { callerOf, scopeOf } from './access';
import type { OperatorParts, Routes } from './routes';
import type { Starters } from './starting';

export function certificateStarters({ fleet, operations, register }: OperatorParts): Starters {
  return {
    async renewCertificates(input, { start, request }) {
      const { name, role } = input;
      const scope = scopeOf(request);
      if (name !== undefined) {
        const named = await register.named({ name, role });
        jobsAskedFor(name, named.every((each) => scope.has(holderOf(each))) ? named : []);
      } else if (scope.selector !== undefined) throw concernsTheFleet(callerOf(request), 'A sweep');
      return start(input);
    },

    async revokeCertificate(input, { start, request }) {
      const { name, role } = input;
      const scope = scopeOf(request);
      const kinds = (['node', 'proxy'] as const).filter(
        (kind) => (role ?? kind) === kind && scope.has({ kind, name }),
      );
      if (kinds.length === 0) throw nothingToRevoke(name);
      const narrowed = { ...input, role: kinds.length === 1 ? kinds[0] : undefined };
      if ((await register.revocable(narrowed)).kind === 'node') checkControl(scope, name);
      return start(narrowed);
    },

    async rotateCa(input, { start }) {
      await checkRotatable(fleet, input.ca);
      const holder = await operations.holderOf({ kind: 'ca', name: input.ca });
      return holder ? { operation: linkTo(holder) } : start(input);
    },
  };
}

export function certificateRoutes(app: Routes, { register }: OperatorParts): void {
  app.get(
    '/certificates',
    {
      schema: {
        summary: 'List every certificate and how it stands',
        response: { 200: z.array(certificateStatus) },
      },
    },
    async (request) => (await register.statuses()).filter((each) => scopeOf(request).has(holderOf(each))),
  );
}
