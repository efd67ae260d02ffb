/** Guards the HTTP API, and has the routes for its tokens. */
import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { Fleet } from '../../adapters/store/fleet';
import { BeachheadError, hasCode } from '../../model/errors';
import {
  onlyPublishes,
  tokenRole,
  tokenView,
  type Permission,
  type TokenView,
} from '../../model/fleet/access';
import { secretName } from '../../model/values/names';
import type { RecordOutcome } from '../auditing';
import { authorize, bearerDigest, requireToken } from '../authorization';
import { outcomeOf } from './audit';
import type { OperatorParts, Routes } from './routes';
import { sessionOf } from './sessions';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** By default a GET only `reads`, and all else `changes`. */
    effect?: Permission['effect'];
    /** Opens the route to uploaders. Its handler narrows that with `limitUploader`. */
    publishes?: boolean;
  }
}

const admitted = new WeakMap<FastifyRequest, { token: TokenView; recordOutcome: RecordOutcome }>();

export async function authenticate(
  fleet: Fleet,
  request: FastifyRequest,
  reply: FastifyReply,
): Promise<TokenView> {
  const digest = bearerDigest(request.headers.authorization) ?? (await sessionOf(fleet, request));
  return requireToken(fleet, digest).catch((error: unknown) => {
    if (hasCode(error, 'Unauthorized')) void reply.header('www-authenticate', 'Bearer');
    throw error;
  });
}

/** Who made a request that the guard has admitted. */
export function callerOf(request: FastifyRequest): TokenView {
  const token = admitted.get(request)?.token;
  if (!token) throw new Error(`${request.url} is not behind the guard.`);
  return token;
}

/** For work that must end when its token is revoked. It takes no browser's session, which could end without that. */
export function tokenDigestOf({ headers }: FastifyRequest): string {
  const digest = bearerDigest(headers.authorization);
  if (digest !== undefined) return digest;
  throw new BeachheadError('Unauthorized', 'This needs an API token in the Authorization header.');
}

/** Guards every route of a scope. */
export function guard(app: Routes, parts: OperatorParts): void {
  app.addHook('onRequest', async (request, reply) => {
    const token = await authenticate(parts.fleet, request, reply);
    const { method, url, ip: address, routeOptions } = request;
    const { effect = ['GET', 'HEAD'].includes(method) ? 'reads' : 'changes', publishes } =
      routeOptions.config;
    const recordOutcome = await authorize(parts, token, {
      effect,
      publishes,
      address,
      action: routeOptions.schema?.summary ?? '',
      request: `${method} ${url.slice(0, 500)}`,
    });
    admitted.set(request, { token, recordOutcome });
  });

  app.addHook('onSend', async (request, reply) => {
    await admitted.get(request)?.recordOutcome(outcomeOf(request, reply));
  });
}

/** Refuses an uploader whatever a route offers beyond publishing. Other roles pass. */
export async function limitUploader(
  request: FastifyRequest,
  isPublishing: () => boolean | Promise<boolean>,
): Promise<void> {
  const token = admitted.get(request)?.token;
  if (token?.role === 'uploader' && !(await isPublishing())) throw onlyPublishes(token);
}

export function accessRoutes(app: Routes, { fleet }: OperatorParts): void {
  const named = z.strictObject({ name: secretName });

  app.post(
    '/tokens',
    {
      schema: {
        summary: 'Make an API token',
        body: named.extend({ role: tokenRole.default('admin') }),
        response: { 200: tokenView.omit({ createdAt: true }).extend({ token: z.string() }) },
      },
    },
    async ({ body: { name, role } }) => {
      if (name === 'local' || (await fleet.apiTokens.list()).some((each) => each.name === name))
        throw new BeachheadError('Conflict', `There is a token named ${name}. Choose another name.`);
      return { name, role, token: await fleet.apiTokens.create(name, role) };
    },
  );

  app.get('/tokens', { schema: { summary: 'List API tokens', response: { 200: z.array(tokenView) } } }, () =>
    fleet.apiTokens.list(),
  );

  app.delete(
    '/tokens/:name',
    {
      schema: {
        summary: 'Revoke an API token',
        params: named,
        response: { 200: z.object({ name: z.string() }) },
      },
    },
    async ({ params: { name } }) => {
      await fleet.apiTokens.revoke(name);
      return { name };
    },
  );
}
