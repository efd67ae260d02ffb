import { z } from 'zod';
import { auditQuery, auditView, viewOfEntry } from '../../model/fleet/audit';
import { partWithin } from '../../model/fleet/audit-confinement';
import { callerOf, scopeOf } from './access';
import { noteDetails } from './audit-details';
import { sendPage } from './paging';
import type { OperatorParts, Routes } from './routes';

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
      const page = await fleet.audit.page(query, (entry) =>
        partWithin(scopeOf(request), callerOf(request).name, entry),
      );
      const entries = sendPage(request, reply, page);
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
