import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operations';
import { hasCode } from '../../model/errors';
import { fqdn, nodeName } from '../../model/values/names';
import { wholeNumber } from '../../model/values/quantities';
import { accepted, operationDetail, operationView } from '../../model/views';
import { limitUploader } from './access';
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
      config: { publishes: true },
      schema: {
        summary: 'Show an operation, its steps and its outcome',
        params,
        response: { 200: operationDetail },
      },
    },
    async (request) => {
      const operation = await operations.show(request.params.id).catch(async (error: unknown) => {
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
