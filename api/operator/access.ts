/** Guards the HTTP API. */
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Fleet } from '../../adapters/store/fleet';
import { BeachheadError, hasCode } from '../../model/errors';
import type { Caller } from '../../model/fleet/access';
import { masked } from '../../model/fleet/masking';
import { onlyPublishes, type Route } from '../../model/fleet/permissions';
import { checkSecrets } from '../../model/fleet/privileges';
import type { Asker, Scope, Site } from '../../model/fleet/scope';
import { readScope } from '../../services/fleet/scopes';
import type { RecordOutcome } from '../auditing';
import { authorize, bearerDigest, requireToken } from '../authorization';
import { outcomeOf } from './audit-details';
import type { OperatorParts, Routes } from './routes';
import { sessionOf } from './sessions';

interface Admission extends Asker {
  recordOutcome: RecordOutcome;
}

const admitted = new WeakMap<FastifyRequest, Admission>();

/** A proxy may keep the secrets that it has, and a sync's form always has a default one. */
const CHECK_THEIR_OWN_SECRETS: string[] = [
  'POST /proxies',
  'PATCH /proxies/:fqdn',
  'POST /cobbler-syncs',
] satisfies Route[];

const KIND_OF_FOLDER: Partial<Record<string, Site['kind']>> = {
  nodes: 'node',
  members: 'node',
  proxies: 'proxy',
  clusters: 'cluster',
};

export async function authenticate(
  fleet: Fleet,
  request: FastifyRequest,
  reply: FastifyReply,
): Promise<Caller> {
  const digest = bearerDigest(request.headers.authorization) ?? (await sessionOf(fleet, request));
  return requireToken(fleet, digest).catch((error: unknown) => {
    if (hasCode(error, 'Unauthorized')) void reply.header('www-authenticate', 'Bearer');
    throw error;
  });
}

function admissionOf(request: FastifyRequest): Admission {
  const admission = admitted.get(request);
  if (!admission) throw new Error(`${request.url} is not behind the guard.`);
  return admission;
}

/** Who made a request that the guard has admitted. */
export function callerOf(request: FastifyRequest): Caller {
  return admissionOf(request).caller;
}

/** The sites that were within the caller's selector when the request came. */
export function scopeOf(request: FastifyRequest): Scope {
  return admissionOf(request).scope;
}

export function askerOf(request: FastifyRequest): Asker {
  return admissionOf(request);
}

/** A request's key in the table of permissions, such as `GET /nodes/:name`. */
export function routeOf({ method, routeOptions: { url = '' } }: FastifyRequest): string {
  return `${method === 'HEAD' ? 'GET' : method} ${url.replace(/^\/api\/v1/, '')}`;
}

/** For work that must end when its token is revoked. It takes no browser's session, which could end without that. */
export function tokenDigestOf({ headers }: FastifyRequest): string {
  const digest = bearerDigest(headers.authorization);
  if (digest !== undefined) return digest;
  throw new BeachheadError('Unauthorized', 'This needs an API token in the Authorization header.');
}

/** Guards every route of a Fastify scope: by the table of permissions, and then by the sites that its path names. */
export function guard(app: Routes, parts: OperatorParts): void {
  app.addHook('onRequest', async (request, reply) => {
    const caller = await authenticate(parts.fleet, request, reply);
    const { method, url, ip: address, routeOptions } = request;
    const scope = await readScope(parts.fleet, caller);
    const recordOutcome = await authorize(parts, caller, {
      route: routeOf(request),
      address,
      action: routeOptions.schema?.summary ?? '',
      request: `${method} ${url.slice(0, 500)}`,
    });
    admitted.set(request, { caller, scope, recordOutcome });
  });

  app.addHook('preHandler', (request, _reply, done) => {
    for (const site of sitesInPath(request)) scopeOf(request).require(site);
    if (!CHECK_THEIR_OWN_SECRETS.includes(routeOf(request)))
      checkSecrets(callerOf(request), request.body ?? {});
    done();
  });

  app.addHook('preSerialization', (request, _reply, answer, done) => {
    const scope = admitted.get(request)?.scope;
    if (scope?.selector === undefined) done(null, answer);
    else done(null, masked(scope, answer, JSON.stringify([request.url, request.body]).toLowerCase()));
  });

  app.addHook('onSend', async (request, reply) => {
    await admitted.get(request)?.recordOutcome(outcomeOf(request, reply));
  });
}

function sitesInPath(request: FastifyRequest): Site[] {
  const params = request.params as Record<string, unknown>;
  return [...routeOf(request).matchAll(/([\w-]+)\/:(\w+)/g)].flatMap(([, folder = '', parameter = '']) => {
    const kind = KIND_OF_FOLDER[folder];
    return kind ? [{ kind, name: String(params[parameter]) }] : [];
  });
}

/** Refuses an uploader whatever a route offers beyond publishing. Other roles pass. */
export async function limitUploader(
  request: FastifyRequest,
  isPublishing: () => boolean | Promise<boolean>,
): Promise<void> {
  const caller = callerOf(request);
  if (caller.role === 'uploader' && !(await isPublishing())) throw onlyPublishes(caller);
}
