import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operations';
import { hasCode } from '../../model/errors';
import { operationsQuery } from '../../model/operations/listing';
import { accepted, operationDetail, operationView } from '../../model/views';
import { limitUploader } from './access';
import { sendPage } from './paging';
import { accept, type OperatorParts, type Routes } from './routes';

export function operationRoutes(app: Routes, { operations }: OperatorParts): void {
  const params = z.object({ id: z.string().trim().min(1, 'is required') });

  app.get(
    '/operations',
    {
      schema: {
        summary: 'List operations, the running ones first',
        querystring: operationsQuery,
        response: { 200: z.array(operationView) },
      },
    },
    async (request, reply) => sendPage(request, reply, await operations.page(request.query, () => true)),
  );

  app.get(
    '/operations/:id',
    {
      schema: {
        summary: 'Show an operation, its steps and its outcome',
        params,
        querystring: z.strictObject({ run: z.guid('must be the run of an operation').optional() }),
        response: { 200: operationDetail },
      },
    },
    async (request) => {
      const operation = await operations
        .show(request.params.id, request.query.run)
        .catch(async (error: unknown) => {
          // "Not found" would tell an uploader which other ids exist.
          await limitUploader(request, () => !hasCode(error, 'NotFound'));
          throw error;
        });
      await limitUploader(request, () => operation.type === 'cobblerSync');
      return operation;
    },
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
