/** The routes that start operations, made from their table. */
import type { FastifyRequest, FastifySchema } from 'fastify';
import { z } from 'zod';
import { partsOfRoute } from '../../model/operations/routes';
import {
  OPERATION_TYPES,
  OPERATIONS,
  type AnswerOf,
  type FormOf,
  type InputOf,
  type OperationType,
  type RoutedType,
} from '../../model/operations/table';
import { accepted, type Accepted } from '../../model/views';
import type { Services } from '../../services/services';
import { callerOf } from './access';
import { accept, type Routes } from './routes';

interface Starting<Type extends RoutedType> {
  start: (input: InputOf<Type>, summary?: string) => Promise<Accepted>;
  request: FastifyRequest;
}

/**
 * A starter runs before an operation's workflow is started, to refuse a bad request early or to turn the route's form
 * into the workflow's input. Without a starter, the route starts the workflow with the request as it is.
 */
export type Starters = {
  [Type in RoutedType]?: (form: FormOf<Type>, starting: Starting<Type>) => Promise<AnswerOf<Type>>;
};

type Starter = (form: object, starting: Starting<RoutedType>) => Promise<Partial<Accepted>>;

export function startRoutes(app: Routes, { operations }: Services, starters: Starters): void {
  for (const type of OPERATION_TYPES) {
    const { route, maxBytes } = OPERATIONS[type];
    if (route === undefined) continue;
    const { method, path, parameters } = partsOfRoute(route);
    const starter = (starters as Partial<Record<string, Starter>>)[type];
    app.route({
      method,
      url: path,
      bodyLimit: maxBytes,
      schema: schemaOf(type, method, parameters),
      handler: async (request, reply) => {
        const start: Starting<RoutedType>['start'] = async (input, summary) => ({
          operation: await operations.start(type, input, { summary, by: callerOf(request) }),
        });
        const params = request.params as object;
        const fields =
          method === 'DELETE' ? request.query : request.routeOptions.schema?.body && request.body;
        const form = { ...(fields as object | undefined), ...params };
        const { operation, ...answer } = await (starter?.(form, { start, request }) ?? start(form));
        return operation ? accept(reply, { ...params, ...answer, operation }) : answer;
      },
    });
  }
}

function schemaOf(type: OperationType, method: string, parameters: string[]): FastifySchema {
  const { description, input, result, form = input as z.ZodObject, answer = accepted } = OPERATIONS[type];
  const inPath = Object.fromEntries(parameters.map((name) => [name, true])) as never;
  const rest: z.ZodObject = parameters.length > 0 ? form.omit(inPath) : form;
  const fields = Object.keys(rest.shape);
  const switches = Object.fromEntries(
    fields.map((name) => [name, z.stringbool('must be true or false').optional()]),
  );
  const schema = {
    summary: description,
    operationId: type,
    ...(parameters.length > 0 && { params: form.pick(inPath) }),
    ...(method === 'DELETE'
      ? { querystring: z.strictObject(switches) }
      : fields.length > 0 && { body: rest }),
    response: { 202: answer },
    'x-result': z.toJSONSchema(result, { io: 'input', unrepresentable: 'any' }),
  };
  return schema;
}
