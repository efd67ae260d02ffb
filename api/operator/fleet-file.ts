import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { MAX_FLEET_FILE_BODY, planRequest, planView } from '../../model/fleet/file/changes';
import { countOf } from '../../model/values/text';
import { exportFleet } from '../../services/fleet/file/export';
import { planFleet } from '../../services/fleet/file/planner';
import type { OperatorParts, Routes } from './routes';
import type { Starters } from './starting';

export function fleetFileStarters(parts: OperatorParts): Starters {
  return {
    async applyFleet(form, { start }) {
      const plan = await planFleet(parts, form);
      const { changes } = plan;
      if (changes.length === 0) return planView.parse(plan);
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

  app.post(
    '/fleet/plan',
    {
      bodyLimit: MAX_FLEET_FILE_BODY,
      config: { effect: 'reads' },
      schema: {
        summary: 'Compare a fleet file with the fleet',
        body: planRequest,
        response: { 200: planView },
      },
    },
    async ({ body }) => planView.parse(await planFleet(parts, body)),
  );

  app.get(
    '/fleet',
    {
      schema: {
        summary: 'Write the fleet as a fleet file, without secrets',
        response: { 200: z.object({ file: z.string() }) },
      },
    },
    async () => ({ file: await exportFleet(fleet) }),
  );
}
