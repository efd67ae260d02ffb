import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { exportFleet } from '../../adapters/fleet-file/export';
import { planFleet } from '../../adapters/fleet-file/planner';
import { applyForm, planRequest, planView } from '../../model/fleet-file/changes';
import { MAX_BYTES } from '../../model/limits';
import { countOf } from '../../model/text';
import { operationLink } from '../../model/views';
import { accept, type OperatorParts, type Routes } from './routes';

export function fleetFileRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet, operations } = parts;
  // JSON spends two bytes on each line end and quote.
  const bodyLimit = 2 * MAX_BYTES.fleetFile;

  app.post(
    '/fleet/plan',
    {
      bodyLimit,
      config: { effect: 'reads' },
      schema: {
        summary: 'Compare a fleet file with the fleet',
        body: planRequest,
        response: { 200: planView },
      },
    },
    async ({ body }) => planView.parse(await planFleet(parts, body)),
  );

  app.post(
    '/fleet/apply',
    {
      bodyLimit,
      schema: {
        summary: 'Apply a fleet file',
        description: 'With nothing to change, it answers 200 and starts no operation.',
        body: applyForm,
        response: { 200: planView, 202: planView.extend({ operation: operationLink }) },
      },
    },
    async ({ body }, reply) => {
      const plan = await planFleet(parts, body);
      const { changes } = plan;
      if (changes.length === 0) return planView.parse(plan);
      const id = randomBytes(8).toString('hex');
      await fleet.plans.put(id, { format: 1, changes });
      const input = { plan: id, concurrency: body.concurrency };
      const operation = await operations.start(
        'applyFleet',
        input,
        `Apply ${countOf(changes.length, 'change')}`,
      );
      return accept(reply, { ...planView.parse(plan), operation });
    },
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
