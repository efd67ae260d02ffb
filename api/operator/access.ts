/** Who is asking, whether they may, and the record that they did. */
import type { FastifyReply, FastifyRequest } from 'fastify';
import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { sha256 } from '../../adapters/digest';
import type { Fleet } from '../../adapters/store/fleet';
import { auditEntry, tokenRole, tokenView, type AuditEntry, type TokenView } from '../../model/access';
import { BeachheadError, messageOf } from '../../model/errors';
import { secretName } from '../../model/names';
import { wholeNumber } from '../../model/quantities';
import type { OperatorParts, Routes } from './routes';
import { sessionOf } from './sessions';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** By default a GET only `reads`, and all else `changes`. An `upload` is one of many parts of a change. */
    effect?: 'reads' | 'reveals' | 'changes' | 'uploads';
  }
}

export async function authenticate(
  fleet: Fleet,
  request: FastifyRequest,
  reply: FastifyReply,
): Promise<TokenView> {
  const [, bearer] = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '') ?? [];
  const digest = bearer === undefined ? sessionOf(fleet, request) : sha256(bearer);
  const token = digest === undefined ? undefined : await fleet.apiTokens.find(digest);
  if (token) return token;
  void reply.header('www-authenticate', 'Bearer');
  throw new BeachheadError(
    'Unauthorized',
    `The API token is missing or wrong. The server keeps one in the file "api-token" of its data directory.`,
  );
}

/** Guards every route of a scope. Nothing is changed or revealed until the attempt is on record. */
export function guard(app: Routes, { fleet, log }: OperatorParts): void {
  const attempts = new WeakMap<FastifyRequest, { id: string; entry: AuditEntry }>();

  app.addHook('onRequest', async (request, reply) => {
    const { name, role } = await authenticate(fleet, request, reply);
    const { method, url, ip: address, routeOptions } = request;
    const { effect = ['GET', 'HEAD'].includes(method) ? 'reads' : 'changes' } = routeOptions.config;
    if (effect === 'reads' || (effect === 'uploads' && role === 'admin')) return;

    const id = randomBytes(4).toString('hex');
    const action = routeOptions.schema?.summary ?? '';
    const entry = {
      at: new Date().toISOString(),
      token: name,
      address,
      action,
      request: `${method} ${url.slice(0, 500)}`,
    };
    await fleet.audit.write(id, entry);
    attempts.set(request, { id, entry });
    if (role !== 'admin')
      throw new BeachheadError('Refused', `The token ${name} is read-only, and this needs an admin's.`);
  });

  app.addHook('onSend', async (request, reply) => {
    const attempt = attempts.get(request);
    if (!attempt) return;
    const [, operation] = /\/operations\/(.+)/.exec(String(reply.getHeader('location'))) ?? [];
    // A body that was refused may hold anything, such as a password in the wrong field.
    const subject = reply.statusCode < 300 ? subjectIn(request.body) : undefined;
    const outcome = {
      status: reply.statusCode,
      subject,
      operation: operation && decodeURIComponent(operation),
    };
    await fleet.audit.write(attempt.id, { ...attempt.entry, ...outcome }).catch((error: unknown) => {
      log.warn(messageOf(error));
    });
  });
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

  app.get(
    '/audit',
    {
      schema: {
        summary: 'List who did what, the newest first',
        querystring: z.strictObject({ limit: wholeNumber(1, 10_000).default(50) }),
        response: { 200: z.array(auditEntry) },
      },
    },
    ({ query }) => fleet.audit.newest(query.limit),
  );
}

function subjectIn(body: unknown): string | undefined {
  const { fqdn, name } = (body ?? {}) as Record<string, unknown>;
  return [fqdn, name].find((each) => typeof each === 'string');
}
