import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operations';
import { wholeNumber } from '../../model/quantities';
import { accepted, operationDetail, operationView } from '../../model/views';
import { accept, type OperatorParts, type Routes } from './routes';

export function operationRoutes(app: Routes, { operations }: OperatorParts): void {
  const params = z.object({ id: z.string().trim().min(1, 'is required') });
  const querystring = z.strictObject({
    state: z.literal('running').optional(),
    limit: wholeNumber(1, 1000).default(50),
  });

  app.get(
    '/operations',
    {
      schema: {
        summary: 'List operations, the running ones first',
        querystring,
        response: { 200: z.array(operationView) },
      },
    },
    ({ query }) => operations.list({ runningOnly: query.state === 'running', limit: query.limit }),
  );

  app.get(
    '/operations/:id',
    {
      schema: {
        summary: 'Show an operation, its steps and its outcome',
        params,
        response: { 200: operationDetail },
      },
    },
    (request) => operations.show(request.params.id),
  );

  app.post(
    '/operations/:id/approve',
    {
      schema: {
        summary: 'Let an operation that waits for approval go on',
        params,
        response: { 202: accepted },
      },
    },
    async ({ params: { id } }, reply) => {
      await operations.approve(id);
      return accept(reply, { operation: linkTo(id) });
    },
  );

  app.post(
    '/operations/:id/cancel',
    {
      schema: {
        summary: 'Cancel an operation, which then undoes its work',
        params,
        response: { 202: accepted },
      },
    },
    async ({ params: { id } }, reply) => {
      await operations.cancel(id);
      return accept(reply, { operation: linkTo(id) });
    },
  );
}
