import swagger from '@fastify/swagger';
import fastify, { type FastifyInstance } from 'fastify';
import { jsonSchemaTransform, type ZodTypeProvider } from 'fastify-type-provider-zod';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import type { KeyAndCertificate } from '../../adapters/pki/authority';
import { fleetFileSchema } from '../../model/fleet/file/entries';
import { MAX_BYTES } from '../../model/limits';
import { VERSION } from '../../model/version';
import { applyConventions, ROUTER_OPTIONS } from '../conventions';
import { temporalUiRoutes } from '../temporal/ui';
import { routeUpgrades, UpgradingOnlyToTunnels } from '../tunnel-upgrades';
import { uyuniRoutes } from '../uyuni/routes';
import { pageRoutes } from '../web/routes';
import { guard, scopeOf } from './access';
import { addressRoutes } from './addresses';
import { auditRoutes } from './audit';
import { bootFileRoutes, bootStarters } from './boot';
import { cacheRoutes } from './caches';
import { certificateRoutes, certificateStarters } from './certificates';
import { clusterRoutes, clusterStarters } from './clusters';
import { commandRoutes, commandStarters } from './commands';
import { diagnosisRoutes } from './diagnosis';
import { fleetFileRoutes, fleetFileStarters } from './fleet-file';
import { healthRoutes } from './health';
import { imageRoutes } from './images';
import { invitationRoutes, invitationStarters } from './invitations';
import { logRoutes } from './logs';
import { Metrics } from './metrics';
import { nodeRoutes, nodeStarters } from './nodes';
import { operationRoutes } from './operations';
import { overviewRoutes } from './overview';
import { proxyRoutes, proxyStarters } from './proxies';
import { restoringRoutes } from './restoring';
import type { OperatorParts } from './routes';
import { savingsRoutes } from './savings';
import { secretRoutes } from './secrets';
import { sessionRoutes } from './sessions';
import { singleSignOnRoutes } from './single-sign-on';
import { startRoutes } from './starting';
import { tokenRoutes } from './tokens';
import { trustRoutes } from './trust';
import { tunnelRoutes } from './tunnels';
import { upgradeStarters } from './upgrades';

/** The operator's HTTP API. */
export async function createApi(
  parts: OperatorParts,
  tls: KeyAndCertificate | undefined,
): Promise<FastifyInstance> {
  const app = fastify({
    serverFactory: (handler) => {
      // An image upload may rightly take longer than the default of five minutes.
      const options = { requestTimeout: 0, IncomingMessage: UpgradingOnlyToTunnels };
      return tls
        ? createHttpsServer({ ...options, key: tls.key, cert: tls.certificate }, handler)
        : createHttpServer(options, handler);
    },
    bodyLimit: MAX_BYTES.apiBody,
    routerOptions: ROUTER_OPTIONS,
  });
  applyConventions(app, parts.log);
  routeUpgrades(app);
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
  app.get('/api/v1/fleet.schema.json', { schema: { hide: true } }, fleetFileSchema);

  await app.register((scope, _, done) => {
    guard(scope.withTypeProvider<ZodTypeProvider>(), parts);
    const metrics = new Metrics(parts);
    scope.get('/metrics', { schema: { hide: true, summary: 'Read the metrics' } }, async (request, reply) =>
      reply.type(metrics.contentType).send(await metrics.text(scopeOf(request))),
    );
    done();
  });

  pageRoutes(app);
  if (parts.temporalUi) temporalUiRoutes(app, parts, parts.temporalUi);
  sessionRoutes(app.withTypeProvider<ZodTypeProvider>(), parts);
  singleSignOnRoutes(app.withTypeProvider<ZodTypeProvider>(), parts);
  await uyuniRoutes(app, parts);

  await app.register(
    (scope, _, done) => {
      const routes = scope.withTypeProvider<ZodTypeProvider>();
      guard(routes, parts);
      for (const addRoutes of [
        nodeRoutes,
        invitationRoutes,
        logRoutes,
        commandRoutes,
        tunnelRoutes,
        proxyRoutes,
        cacheRoutes,
        bootFileRoutes,
        clusterRoutes,
        operationRoutes,
        trustRoutes,
        certificateRoutes,
        secretRoutes,
        imageRoutes,
        fleetFileRoutes,
        overviewRoutes,
        healthRoutes,
        savingsRoutes,
        addressRoutes,
        diagnosisRoutes,
        restoringRoutes,
        tokenRoutes,
        auditRoutes,
      ])
        addRoutes(routes, parts);
      startRoutes(routes, parts, {
        ...nodeStarters(parts),
        ...invitationStarters(parts),
        ...commandStarters(parts),
        ...proxyStarters(parts),
        ...bootStarters(parts),
        ...certificateStarters(parts),
        ...clusterStarters(parts),
        ...fleetFileStarters(parts),
        ...upgradeStarters(parts),
      });
      done();
    },
    { prefix: '/api/v1' },
  );
  return app;
}
