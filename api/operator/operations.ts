import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operations';
import { fqdn, nodeName } from '../../model/names';
import { wholeNumber } from '../../model/quantities';
import { accepted, operationDetail, operationView } from '../../model/views';
import { accept, type OperatorParts, type Routes } from './routes';

export function operationRoutes(app: Routes, { operations }: OperatorParts): void {
  const params = z.object({ id: z.string().trim().min(1, 'is required') });
  const querystring = z.strictObject({
    state: z.literal('running').optional(),
    limit: wholeNumber(1, 1000).default(50),
    node: nodeName.optional(),
    proxy: fqdn.optional(),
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
    ({ query: { state, ...filter } }) => operations.list({ ...filter, runningOnly: state === 'running' }),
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
