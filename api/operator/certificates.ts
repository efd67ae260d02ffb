/** Routes that list, renew and revoke certificates, and rotate their CAs. */

import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operations';
import {
  certificateStanding,
  renewalRequest,
  revocationRequest,
  rotationRequest,
} from '../../model/certificates';
import { jobsAskedFor } from '../../model/renewal-policy';
import { accepted } from '../../model/views';
import { accept, type OperatorParts, type Routes } from './routes';

export function certificateRoutes(app: Routes, { fleet, operations, register }: OperatorParts): void {
  const response = { 202: accepted };

  app.get(
    '/certificates',
    {
      schema: {
        summary: 'List every certificate and how it stands',
        response: { 200: z.array(certificateStanding) },
      },
    },
    () => register.standings(),
  );

  app.post(
    '/renewals',
    {
      schema: { summary: "Renew a name's certificates, or all that are due", body: renewalRequest, response },
    },
    async ({ body }, reply) => {
      const { name, role } = body;
      // This refuses early what the workflow would.
      if (name !== undefined) jobsAskedFor(name, await register.named({ name, role }));
      const summary = `Renew ${name ?? 'the certificates that are due'}`;
      return accept(reply, { operation: await operations.start('renewCertificates', body, summary) });
    },
  );

  app.post(
    '/revocations',
    { schema: { summary: "Revoke a node's or a proxy's identity", body: revocationRequest, response } },
    async ({ body }, reply) => {
      await register.revocable(body);
      return accept(reply, {
        operation: await operations.start('revokeCertificate', body, `Revoke ${body.name}`),
      });
    },
  );

  app.post(
    '/rotations',
    {
      schema: {
        summary: 'Rotate a CA. While one rotation runs, this gives that one.',
        body: rotationRequest,
        response,
      },
    },
    async ({ body }, reply) => {
      await fleet.checkRotatable(body.ca);
      const holder = await operations.holderOf({ kind: 'ca', name: body.ca });
      const operation = holder
        ? linkTo(holder)
        : await operations.start('rotateCa', body, `Rotate the ${body.ca} CA`);
      return accept(reply, { operation });
    },
  );
}
