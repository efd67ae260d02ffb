import { z } from 'zod';
import { auditQuery, auditView, viewOfEntry } from '../../model/fleet/audit';
import { noteDetails } from './audit-details';
import { sendPage } from './paging';
import type { OperatorParts, Routes } from './routes';

export { outcomeOf } from './audit-details';

export function auditRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet, operations } = parts;
  noteDetails(app, parts);

  app.get(
    '/audit',
    {
      schema: {
        summary: 'List who did what, the newest first',
        querystring: auditQuery,
        response: { 200: z.array(auditView) },
      },
    },
    async (request, reply) => {
      const { query } = request;
      const entries = sendPage(request, reply, await fleet.audit.page(query, () => true));
      // The trail must stay readable while Temporal is down.
      const states = await operations
        .statesOf(entries.flatMap(({ operation }) => operation ?? []))
        .catch(() => undefined);
      return entries.map((entry) => ({
        ...viewOfEntry(entry, query),
        operationState: states?.get(entry.operation ?? ''),
      }));
    },
  );
}
