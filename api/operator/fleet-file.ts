import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { MAX_FLEET_FILE_BODY, planRequest, planView } from '../../model/fleet/file/changes';
import { countOf } from '../../model/values/text';
import { fleetAsFile } from '../../services/fleet/file/export';
import { planFleet } from '../../services/fleet/file/planner';
import { askerOf, scopeOf } from './access';
import { detailsOfPlan, noteInAudit } from './audit-details';
import { admitInTurns, signalOf } from './large-bodies';
import type { OperatorParts, Routes } from './routes';
import type { Starters } from './starting';

export function fleetFileStarters(parts: OperatorParts): Starters {
  return {
    async applyFleet(form, { start, request }) {
      const plan = await planFleet(parts, askerOf(request), form, signalOf(request));
      const { changes } = plan;
      if (changes.length === 0) return planView.parse(plan);
      noteInAudit(request, detailsOfPlan(plan));
      const id = randomBytes(8).toString('hex');
      await parts.fleet.plans.put(id, { format: 1, changes });
      const input = { plan: id, concurrency: form.concurrency, results: [] };
      return {
        ...planView.parse(plan),
        ...(await start(input, `Apply ${countOf(changes.length, 'change')}`)),
      };
    },
  };
}

export function fleetFileRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet } = parts;
  // Each has places of its own, so that a read-only token cannot keep an admin from applying.
  for (const path of ['/fleet/plan', '/fleet/apply']) admitInTurns(app, path);

  app.post(
    '/fleet/plan',
    {
      bodyLimit: MAX_FLEET_FILE_BODY,
      schema: {
        summary: 'Compare a fleet file with the fleet',
        body: planRequest,
        response: { 200: planView },
      },
    },
    async (request) =>
      planView.parse(await planFleet(parts, askerOf(request), request.body, signalOf(request))),
  );

  app.get(
    '/fleet',
    {
      schema: {
        summary: 'Write the fleet as a fleet file, without secrets',
        response: { 200: z.object({ file: z.string(), warnings: z.array(z.string()) }) },
      },
    },
    (request) => fleetAsFile(fleet, scopeOf(request)),
  );
}
