/** Uyuni's API at Uyuni's paths: XML-RPC for spacecmd, and JSON for mgrctl. */
import { parse, serialize } from 'cookie';
import type { FastifyError, FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { decodeCall, encodeFault, encodeResponse } from '../../adapters/formats/xml-rpc';
import { attempt, invalid, STATUS_OF, type ErrorCode } from '../../model/errors';
import {
  callByName,
  callByPosition,
  methodNamed,
  UYUNI_METHODS,
  type UyuniCall,
} from '../../model/proxies/uyuni-methods';
import { decodeText } from '../../model/values/decoding';
import { SECOND } from '../../model/values/quantities';
import type { Services } from '../../services/services';
import { errorToReport } from '../conventions';
import { SESSION_LIFETIME, UyuniMethods } from './methods';

const XML = 'text/xml; charset=utf-8';
const JSON_ROOT = '/rhn/manager/api';
const COOKIE = 'pxt-session-cookie';

/** In JSON, these have an HTTP status of their own. Any other failure of a method has the status 200. */
const DENIALS: ErrorCode[] = ['Unauthorized', 'Refused', 'RateLimited'];

export async function uyuniRoutes(app: FastifyInstance, services: Services): Promise<void> {
  const methods = new UyuniMethods(services);
  await app.register((scope, _, done) => {
    // Uyuni goes by the path and ignores the content type, so its users' scripts send all kinds.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, parsed) => {
      parsed(null, body);
    });
    scope.addHook('onRequest', (_request, reply, next) => {
      void reply.header('cache-control', 'no-store');
      next();
    });
    xmlRpcRoutes(scope, methods, services);
    jsonRoute(scope, methods, services);
    done();
  });
}

function xmlRpcRoutes(app: FastifyInstance, methods: UyuniMethods, { log }: Services): void {
  for (const url of ['/rpc/api', '/rhn/rpc/api'])
    app.route({
      method: 'POST',
      url,
      schema: { hide: true },
      async handler(request, reply) {
        const { method, parameters } = await decodeCall(bodyOf(request));
        const call = callByPosition(methodNamed(method), parameters);
        const result = await methods.answer(call, { address: request.ip, request: `POST ${url}` });
        return reply.type(XML).send(encodeResponse(result));
      },
      errorHandler(thrown, request, reply) {
        const { message } = errorToReport(thrown, request.routeOptions, log);
        void reply.code(200).type(XML).send(encodeFault(message));
      },
    });
}

function jsonRoute(app: FastifyInstance, methods: UyuniMethods, { log }: Services): void {
  app.route({
    method: ['GET', 'POST'],
    url: `${JSON_ROOT}/*`,
    schema: { hide: true },
    async handler(request, reply) {
      const call = jsonCallOf(request);
      // The query may hold anything, such as a password, so the trail gets the path alone.
      const path = `${JSON_ROOT}/${call.method.replace('.', '/')}`;
      try {
        const result = await methods.answer(call, {
          address: request.ip,
          request: `${request.method} ${path}`,
        });
        if (call.method === 'auth.logout') void reply.header('set-cookie', cookie(request, '', 0));
        if (call.method !== 'auth.login')
          // mgrctl reads a file as Java's bytes, which are signed.
          return { success: true, result: Buffer.isBuffer(result) ? [...new Int8Array(result)] : result };
        void reply.header('set-cookie', cookie(request, result as string, SESSION_LIFETIME));
        return { success: true };
      } catch (thrown) {
        const { code, message } = errorToReport(thrown as FastifyError, request.routeOptions, log);
        return reply.code(DENIALS.includes(code) ? STATUS_OF[code] : 200).send({ success: false, message });
      }
    },
    errorHandler(thrown, request, reply) {
      const { code, message } = errorToReport(thrown, request.routeOptions, log);
      void reply.code(STATUS_OF[code]).send({ success: false, message });
    },
  });
}

function jsonCallOf(request: FastifyRequest): UyuniCall {
  const method = methodNamed((request.params as { '*': string })['*'].replaceAll('/', '.'));
  if (request.method !== 'POST' && !UYUNI_METHODS[method].readOnly)
    throw invalid(`${method} must be called by POST.`);
  const text = decodeText(bodyOf(request), 'body').trim() || 'null';
  // The parser's own message is dropped, since it could quote a private key.
  const body = z
    .record(z.string(), z.unknown())
    .nullable()
    .safeParse(attempt((): unknown => JSON.parse(text)));
  if (!body.success) throw invalid('The body must be a JSON object of named parameters.');
  const session = parse(request.headers.cookie ?? '')[COOKIE] ?? '';
  return callByName(method, session, { ...(request.query as object), ...body.data });
}

function bodyOf({ body }: FastifyRequest): Buffer {
  return Buffer.isBuffer(body) ? body : Buffer.alloc(0);
}

function cookie({ protocol }: FastifyRequest, value: string, lifetime: number): string {
  return serialize(COOKIE, value, {
    path: JSON_ROOT,
    maxAge: lifetime / SECOND,
    httpOnly: true,
    sameSite: 'strict',
    secure: protocol === 'https',
  });
}
