import type { FastifyError, FastifyInstance, RawServerBase } from 'fastify';
import type { z } from 'zod';
import type { Log } from '../adapters/system/log';
import { tooLarge } from '../adapters/system/streams';
import { BeachheadError, STATUS_OF } from '../model/errors';
import { parseInput } from '../model/values/parse';

/** An FQDN or a workflow id can be much longer than the router allows by default. */
export const ROUTER_OPTIONS = { maxParamLength: 1000 };

/** A body parser for routes whose handler reads the stream itself, and so must cap it. */
export function leaveUnread(_request: unknown, _body: unknown, parsed: (error: null) => void): void {
  parsed(null);
}

/** Makes a server parse input as the workflows do, and answer every error as `{error: {code, message}}`. */
export function applyConventions<Server extends RawServerBase>(app: FastifyInstance<Server>, log: Log): void {
  app.setValidatorCompiler(({ schema }) => (value: unknown) => {
    try {
      return { value: parseInput(schema as z.ZodType, value) };
    } catch (error) {
      return { error: error as Error };
    }
  });
  app.setSerializerCompiler(() => (value) => JSON.stringify(value));

  app.setNotFoundHandler(() => {
    throw new BeachheadError('NotFound', 'There is no such route.');
  });

  app.setErrorHandler((thrown: FastifyError, request, reply) => {
    const { code, message, facts } = errorToReport(thrown, request.routeOptions, log);
    void reply
      .code(STATUS_OF[code])
      .type('application/json')
      .send({ error: { code, message, ...facts } });
  });
}

/** What the caller is told of a failure. One that is the server's fault is also logged. */
export function errorToReport(
  thrown: FastifyError,
  route: { url: string | undefined; bodyLimit: number },
  log: Log,
): BeachheadError {
  const error = translate(thrown, route.bodyLimit);
  // The route's pattern, not the URL: a caller must not be able to write what it likes into our log.
  if (STATUS_OF[error.code] >= 500)
    log.warn({ route: route.url, err: error.code === 'Internal' ? thrown : undefined }, error.message);
  return error;
}

function translate(error: FastifyError, bodyLimit: number): BeachheadError {
  // Fastify stamps its own code over that of an error from a validator.
  if (error.validationContext) return new BeachheadError('InvalidInput', error.message);
  if (error instanceof BeachheadError) return error;
  switch (error.code) {
    case 'FST_ERR_CTP_BODY_TOO_LARGE':
      return tooLarge('The body', bodyLimit);
    case 'FST_ERR_CTP_INVALID_MEDIA_TYPE':
      return new BeachheadError(
        'InvalidInput',
        'input: must be JSON, sent with "Content-Type: application/json"',
      );
    case 'FST_ERR_CTP_EMPTY_JSON_BODY':
    case 'FST_ERR_CTP_INVALID_JSON_BODY':
      return new BeachheadError(
        'InvalidInput',
        'input: is not valid JSON; it must be an object of named fields',
      );
    default:
      if ((error.statusCode ?? 500) < 500) return new BeachheadError('InvalidInput', error.message);
      return new BeachheadError('Internal', 'The server failed unexpectedly. Its log has the cause.');
  }
}
