import { z } from 'zod';
import { eventsQuery, healthEvent } from '../../model/health/events';
import { fleetStatus, statusQuery } from '../../model/health/status';
import { EventLog } from '../../services/health/event-log';
import { scopeOf } from './access';
import type { OperatorParts, Routes } from './routes';

export function healthRoutes(app: Routes, { fleet, overview }: OperatorParts): void {
  const events = new EventLog(fleet.store);

  app.get(
    '/status',
    {
      schema: {
        summary: 'List what needs a person, the worst first',
        querystring: statusQuery,
        response: { 200: fleetStatus },
      },
    },
    (request) => overview.status(request.query, scopeOf(request)),
  );

  app.get(
    '/events',
    {
      schema: {
        summary: 'List problems that started or ended, and repairs, the newest first',
        querystring: eventsQuery,
        response: { 200: z.array(healthEvent) },
      },
    },
    (request) => events.newest(request.query, (event) => scopeOf(request).has(event)),
  );
}
