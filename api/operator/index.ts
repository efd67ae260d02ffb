import swagger from '@fastify/swagger';
import fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { jsonSchemaTransform, type ZodTypeProvider } from 'fastify-type-provider-zod';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import type { KeyAndCertificate } from '../../adapters/pki/authority';
import { BeachheadError } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { VERSION } from '../../model/version';
import { applyConventions, ROUTER_OPTIONS } from '../conventions';
import { bootFileRoutes } from './boot-files';
import { cacheRoutes } from './caches';
import { certificateRoutes } from './certificates';
import { clusterRoutes } from './clusters';
import { fleetRoutes } from './fleet';
import { Metrics } from './metrics';
import { nodeRoutes } from './nodes';
import { operationRoutes } from './operations';
import { proxyRoutes } from './proxies';
import type { OperatorParts } from './routes';
import { trustRoutes } from './trust';

/** The operator's HTTP API. */
export async function createApi(
  parts: OperatorParts,
  tls: KeyAndCertificate | undefined,
): Promise<FastifyInstance> {
  const app = fastify({
    serverFactory: (handler) => {
      // An image upload may rightly take longer than the default of five minutes.
      const options = { requestTimeout: 0 };
      return tls
        ? createHttpsServer({ ...options, key: tls.key, cert: tls.certificate }, handler)
        : createHttpServer(options, handler);
    },
    bodyLimit: MAX_BYTES.apiBody,
    routerOptions: ROUTER_OPTIONS,
  });
  applyConventions(app, parts.log);
  await app.register(swagger, {
    transform: jsonSchemaTransform,
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Beachhead', version: VERSION },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
      security: [{ token: [] }],
    },
  });

  app.get('/healthz', { schema: { hide: true } }, () => ({ state: 'ok', version: VERSION }));
  app.get('/api/v1/openapi.json', { schema: { hide: true } }, () => app.swagger());

  const authenticate = async (request: FastifyRequest, reply: FastifyReply): Promise<void> => {
    const [, token] = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '') ?? [];
    if (token !== undefined && (await parts.fleet.apiTokens.accepts(token))) return;
    void reply.header('www-authenticate', 'Bearer');
    throw new BeachheadError(
      'Unauthorized',
      `The API token is missing or wrong. The server keeps one in the file "api-token" of its data directory.`,
    );
  };

  // Metrics name every site, so they are open only where the API listens on loopback.
  const metrics = new Metrics(parts.register);
  app.get('/metrics', { schema: { hide: true }, onRequest: tls ? [authenticate] : [] }, async (_, reply) =>
    reply.type(metrics.contentType).send(await metrics.text()),
  );

  await app.register(
    (scope, _, done) => {
      scope.addHook('onRequest', authenticate);
      const routes = scope.withTypeProvider<ZodTypeProvider>();
      for (const addRoutes of [
        nodeRoutes,
        proxyRoutes,
        cacheRoutes,
        bootFileRoutes,
        clusterRoutes,
        operationRoutes,
        trustRoutes,
        certificateRoutes,
        fleetRoutes,
      ])
        addRoutes(routes, parts);
      done();
    },
    { prefix: '/api/v1' },
  );
  return app;
}
