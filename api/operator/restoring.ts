/** Routes for after a restore: ending the hold, and adopting what the backup did not have. */
import { z } from 'zod';
import { requireUnknownNode, requireUnknownProxy } from '../../adapters/adoptable';
import { Resuming } from '../../adapters/resuming';
import { nodeRequest } from '../../model/node';
import { proxyName } from '../../model/proxy';
import { resumption, unknownSite } from '../../model/restore';
import { accepted } from '../../model/views';
import { accept, type OperatorParts, type Routes } from './routes';

export function restoringRoutes(app: Routes, { fleet, operations, overview }: OperatorParts): void {
  const response = { 202: accepted };

  app.post(
    '/server/resume',
    { schema: { summary: 'End the hold after a restore', response: { 200: resumption } } },
    () => new Resuming(fleet).resumeNow(),
  );

  app.get(
    '/unknown',
    {
      schema: {
        summary: 'List nodes and proxies that run and are not on record',
        response: { 200: z.array(unknownSite) },
      },
    },
    () => overview.unknown(),
  );

  app.post(
    '/nodes/:name/adoption',
    { schema: { summary: 'Adopt a node that is not on record', params: nodeRequest, response } },
    async ({ params: { name } }, reply) => {
      await requireUnknownNode(fleet, name);
      return accept(reply, { operation: await operations.start('adoptNode', { name }, `Adopt ${name}`) });
    },
  );

  app.post(
    '/proxies/:fqdn/adoption',
    { schema: { summary: 'Adopt a proxy that is not on record', params: proxyName, response } },
    async ({ params: { fqdn } }, reply) => {
      await requireUnknownProxy(fleet, fqdn);
      return accept(reply, { operation: await operations.start('adoptProxy', { fqdn }, `Adopt ${fqdn}`) });
    },
  );
}
