/** Routes that list, renew and revoke certificates, and rotate their CAs. */

import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operations';
import { jobsAskedFor } from '../../model/certificates/renewal-policy';
import { certificateStatus } from '../../model/certificates/requests';
import { checkRotatable } from '../../services/certificates/issuing';
import type { OperatorParts, Routes } from './routes';
import type { Starters } from './starting';

export function certificateStarters({ fleet, operations, register }: OperatorParts): Starters {
  return {
    async renewCertificates(input, { start }) {
      const { name, role } = input;
      if (name !== undefined) jobsAskedFor(name, await register.named({ name, role }));
      return start(input);
    },

    async revokeCertificate(input, { start }) {
      await register.revocable(input);
      return start(input);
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
    () => register.statuses(),
  );
}
