import type {
  FastifyBaseLogger,
  FastifyInstance,
  FastifyReply,
  FastifyRequest,
  RouteGenericInterface,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { Http2SecureServer, Http2ServerRequest, Http2ServerResponse } from 'node:http2';

declare module 'fastify' {
  interface FastifyContextConfig {
    /**
     * The route works during the hold after a restore. It must hand out no secret, and tell no site to change anything.
     */
    duringHold?: boolean;
  }
}

export type GatewayRoutes = FastifyInstance<
  Http2SecureServer,
  Http2ServerRequest,
  Http2ServerResponse,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export type GatewayRequest = Pick<
  FastifyRequest<RouteGenericInterface, Http2SecureServer>,
  'raw' | 'ip' | 'headers'
>;

export type GatewayReply = FastifyReply<RouteGenericInterface, Http2SecureServer>;
