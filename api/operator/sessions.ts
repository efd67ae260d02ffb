/** The web page's sign-in. A session names a token, so it also ends when that is revoked. */
import { parse, serialize } from 'cookie';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { sha256 } from '../../adapters/pki/digest';
import type { Fleet } from '../../adapters/store/fleet';
import { Sessions } from '../../adapters/store/sessions';
import { BeachheadError } from '../../model/errors';
import { onlyPublishes } from '../../model/fleet/permissions';
import { PAGE_HEADER } from '../../model/fleet/page-key';
import { HOUR, SECOND } from '../../model/values/quantities';
import { bearerDigest } from '../authorization';
import type { OperatorParts, Routes } from './routes';

const LIFETIME = 12 * HOUR;

/** Browsers keep cookies by host and not by port, so two fleets on one machine need two names. */
const cookieOf = (fleet: Fleet): string => `beachhead-session-${fleet.id}`;

const pageKeyOf = (fleet: Fleet, secret: string): string =>
  fleet.master.keyFor(`page-key/${sha256(secret)}`).toString('base64url');

function secretIn(fleet: Fleet, { headers }: FastifyRequest): string {
  return parse(headers.cookie ?? '')[cookieOf(fleet)] ?? '';
}

/**
 * The digest of the token that a request's cookie names. The cookie alone is enough only for files that hold no data.
 */
export function cookieSessionOf(fleet: Fleet, request: FastifyRequest): Promise<string | undefined> {
  return new Sessions(fleet.store).tokenDigestOf(secretIn(fleet, request));
}

/** The digest of the token that a browser has signed in with, if the request comes from one of our own pages. */
export async function sessionOf(fleet: Fleet, request: FastifyRequest): Promise<string | undefined> {
  const sent = request.headers[PAGE_HEADER];
  // Another site cannot add a header to a request, so requiring the header prevents cross-site request forgery. Without
  // TLS, the browser also sends the cookie to other users' servers on this host, so the header must then hold the page
  // key, which they lack.
  const isOurs =
    request.protocol === 'https'
      ? request.method === 'GET' || sent !== undefined
      : sha256(String(sent)) === sha256(pageKeyOf(fleet, secretIn(fleet, request)));
  return isOurs ? cookieSessionOf(fleet, request) : undefined;
}

function setCookie(fleet: Fleet, reply: FastifyReply, value: string, lifetime: number): void {
  const secure = reply.request.protocol === 'https';
  const options = {
    path: '/',
    maxAge: lifetime / SECOND,
    httpOnly: true,
    sameSite: 'strict',
    secure,
  } as const;
  void reply.header('set-cookie', serialize(cookieOf(fleet), value, options));
}

/** Signs a browser in with the token of that digest. Returns the page key. */
export async function beginSession(
  fleet: Fleet,
  reply: FastifyReply,
  { digest, lifetime }: { digest: string; lifetime: number },
): Promise<string> {
  // End the browser's previous session. The new cookie replaces the old one, which could then never be signed out.
  await new Sessions(fleet.store).end(secretIn(fleet, reply.request));
  const secret = await new Sessions(fleet.store).begin(digest, lifetime);
  setCookie(fleet, reply, secret, lifetime);
  return pageKeyOf(fleet, secret);
}

/** Its token was made for this one sign-in. It is only deleted, since a revocation would be sent to every node. */
async function endSingleSignOn({ apiTokens }: Fleet, digest: string | undefined): Promise<void> {
  if (digest !== undefined && (await apiTokens.records.getIfSound(digest))?.sso)
    await apiTokens.records.delete(digest);
}

export function sessionRoutes(app: Routes, { fleet }: OperatorParts): void {
  app.post(
    '/api/v1/session',
    { schema: { hide: true, body: z.strictObject({ token: z.string().trim() }) } },
    async ({ body }, reply) => {
      const digest = sha256(body.token);
      const token = await fleet.apiTokens.find(digest);
      if (!token)
        throw new BeachheadError(
          'Unauthorized',
          'This is no token of this fleet, or it has expired or been revoked.',
        );
      if (token.role === 'uploader') throw onlyPublishes(token);
      return { ...token, pageKey: await beginSession(fleet, reply, { digest, lifetime: LIFETIME }) };
    },
  );

  app.get('/api/v1/session', { schema: { hide: true } }, async (request) => {
    const digest = bearerDigest(request.headers.authorization) ?? (await sessionOf(fleet, request));
    return (digest && (await fleet.apiTokens.find(digest))) ?? null;
  });

  app.delete('/api/v1/session', { schema: { hide: true } }, async (request, reply) => {
    const digest = bearerDigest(request.headers.authorization) ?? (await cookieSessionOf(fleet, request));
    await endSingleSignOn(fleet, digest);
    await new Sessions(fleet.store).end(secretIn(fleet, request));
    setCookie(fleet, reply, '', 0);
    return {};
  });
}
