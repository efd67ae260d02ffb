import fastify from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { Http2SecureServer } from 'node:http2';
import type { Socket } from 'node:net';
import { finished } from 'node:stream';
import type { KeyAndCertificate } from '../../adapters/pki/authority';
import type { ConnectionPool } from '../../adapters/temporal/connection-pool';
import { GATEWAY_SHARE, MAX_BYTES } from '../../model/limits';
import { TIME_HEADER } from '../../model/sites/gateway';
import type { HostPort } from '../../model/values/addresses';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { Services } from '../../services/services';
import { applyConventions, ROUTER_OPTIONS } from '../conventions';
import { routeUpgrades } from '../tunnel-upgrades';
import { AuthenticationLimiter } from './authentication-limiter';
import { Callers } from './callers';
import { checkInRoutes } from './check-ins';
import { clusterRoutes } from './clusters';
import { commandRoutes } from './commands';
import { ConnectionLimiter } from './connection-limiter';
import { enrolmentRoutes } from './enrolment';
import { nodeRoutes } from './nodes';
import { objectRoutes } from './objects';
import { proxyRoutes } from './proxies';
import { relayRoutes } from './relay';
import { renewalRoutes } from './renewal';
import { standbyRoutes } from './standby';
import { tunnelRoutes } from './tunnels';
import { uplinkRoutes } from './uplinks';

export interface GatewayParts extends Services {
  temporal: { pool: ConnectionPool; namespace: string };
}

export interface Gateway {
  server: Http2SecureServer;
  close: () => Promise<void>;
}

/** The one port that sites dial. It speaks HTTP/1.1 and HTTP/2, and authorises every request by itself. */
export async function startGateway(
  parts: GatewayParts,
  tls: KeyAndCertificate,
  listen: HostPort,
): Promise<Gateway> {
  const app = fastify({
    http2: true,
    https: {
      key: tls.key,
      cert: tls.certificate,
      allowHTTP1: true,
      settings: { maxConcurrentStreams: GATEWAY_SHARE.anonymous.requests },
      // A joining host has no certificate yet, and a returning host may have an expired one. So TLS accepts every
      // client, and `Callers` verifies the certificate.
      requestCert: true,
      rejectUnauthorized: false,
      handshakeTimeout: 30 * SECOND,
    },
    // Both are longer than a poll, and than the time between a site's beats.
    http2SessionTimeout: 5 * MINUTE,
    connectionTimeout: 5 * MINUTE,
    bodyLimit: MAX_BYTES.gatewayBody,
    routerOptions: ROUTER_OPTIONS,
  }).withTypeProvider<ZodTypeProvider>();

  // Node would end each standby connection after five minutes, as a request that is too slow. Fastify has no option
  // for this on an HTTP/2 server.
  Object.assign(app.server, { requestTimeout: 0 });

  applyConventions(app, parts.log);
  routeUpgrades(app);
  const callers = new Callers(parts.fleet, parts.knownSites);
  const limiter = new AuthenticationLimiter();
  const connections = new ConnectionLimiter();
  app.server.on('connection', (socket: Socket) => {
    connections.connect(socket);
  });
  app.addHook('onRequest', async (request, reply) => {
    void reply.header(TIME_HEADER, Math.round(Date.now() / SECOND));
    const leave = await connections.request(request.raw.socket, () => callers.siteOf(request));
    finished(request.raw.httpVersionMajor === 2 ? request.raw.stream : reply.raw, { readable: false }, leave);
    if (!request.routeOptions.config.duringHold) await parts.fleet.hold.refuse();
  });

  enrolmentRoutes(app, parts, limiter);
  proxyRoutes(app, parts, callers, limiter);
  renewalRoutes(app, parts, callers);
  objectRoutes(app, parts, callers);
  checkInRoutes(app, parts, callers);
  standbyRoutes(app, parts, callers);
  uplinkRoutes(app, parts, callers);
  nodeRoutes(app, parts, callers);
  commandRoutes(app, parts, callers);
  tunnelRoutes(app, parts, callers, connections);
  clusterRoutes(app, parts, callers);
  relayRoutes(app, parts, callers);

  // A site that finds the queue full waits a whole round for its next try. A longer one would hold sites past their timeout.
  await app.listen({ ...listen, backlog: 1024 });

  return {
    server: app.server,
    // Polls never end by themselves. Every call here is safe to repeat, and every transfer resumes.
    close: async () => {
      const closing = app.close();
      connections.dropAll();
      await closing;
    },
  };
}
