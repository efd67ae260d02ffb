import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operation-views';
import { noSuchOperation } from '../../adapters/temporal/operations';
import { BeachheadError, hasCode } from '../../model/errors';
import { isWithin, maySteer } from '../../model/operations/confinement';
import { operationsQuery } from '../../model/operations/listing';
import { accepted, operationDetail, operationView, type OperationView } from '../../model/views';
import { callerOf, limitUploader, scopeOf } from './access';
import { sendPage } from './paging';
import { accept, type OperatorParts, type Routes } from './routes';

const STEERING = {
  approve: 'Let an operation that waits for approval go on',
  cancel: 'Cancel an operation, which then undoes its work',
};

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
    async (request, reply) =>
      sendPage(
        request,
        reply,
        await operations.page(request.query, (each) => isWithin(scopeOf(request), each)),
      ),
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
      requireWithin(request, operation);
      return operation;
    },
  );

  for (const action of ['approve', 'cancel'] as const)
    app.post(
      `/operations/:id/${action}`,
      { schema: { summary: STEERING[action], params, response: { 202: accepted } } },
      async (request, reply) => {
        const { id } = request.params;
        const operation = await operations.view(id);
        requireWithin(request, operation);
        const caller = callerOf(request);
        if (!maySteer(caller, operation))
          throw new BeachheadError(
            'Refused',
            `${caller.name} may not start an operation like ${id}, and so may not ${action} it. Ask an admin.`,
          );
        await operations[action](id);
        return accept(reply, { operation: linkTo(id) });
      },
    );
}

function requireWithin(request: FastifyRequest, operation: OperationView): void {
  if (!isWithin(scopeOf(request), operation)) throw noSuchOperation(operation.id);
}
