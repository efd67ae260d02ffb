/** Routes for after a restore: ending the hold, and listing what the backup did not have. */
import { z } from 'zod';
import { resumption, unknownSite } from '../../model/fleet/restore';
import { Resuming } from '../../services/fleet/resuming';
import { scopeOf } from './access';
import type { OperatorParts, Routes } from './routes';

export function restoringRoutes(app: Routes, { fleet, overview }: OperatorParts): void {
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
    // A site that is not on record has no labels, and so is in no region.
    (request) => (scopeOf(request).selector === undefined ? overview.unknown() : []),
  );
}
