/** The web page's sign-in. Its cookie names a token, so it ends when that is revoked, and any server can read it. */
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { sha256 } from '../../adapters/digest';
import type { Fleet } from '../../adapters/store/fleet';
import { attempt, BeachheadError } from '../../model/errors';
import { HOUR, SECOND } from '../../model/quantities';
import type { OperatorParts, Routes } from './routes';

const LIFETIME = 12 * HOUR;

/** Another site cannot add a header to a request, so it cannot act in the name of a browser that is signed in. */
const PAGE_HEADER = 'beachhead-page';

const session = z.object({ digest: z.string(), until: z.number() });

/** Browsers keep cookies by host and not by port, so two fleets on one machine need two names. */
const cookieOf = (fleet: Fleet): string => `beachhead-${fleet.id}`;

/** Gives the digest of the token that a browser has signed in with. */
export function sessionOf(fleet: Fleet, { headers, method }: FastifyRequest): string | undefined {
  if (method !== 'GET' && headers[PAGE_HEADER] === undefined) return undefined;
  const [, sealed = ''] = new RegExp(`(?:^|; *)${cookieOf(fleet)}=([^;]+)`).exec(headers.cookie ?? '') ?? [];
  const found = attempt(() => session.parse(JSON.parse(fleet.master.openText('session', sealed))));
  return found && Date.now() < found.until ? found.digest : undefined;
}

export function sessionRoutes(app: Routes, { fleet }: OperatorParts): void {
  const cookie = ({ protocol }: FastifyRequest, value: string, lifetime: number): string =>
    `${cookieOf(fleet)}=${value}; Path=/api/v1; Max-Age=${lifetime / SECOND}; HttpOnly; SameSite=Strict${protocol === 'https' ? '; Secure' : ''}`;

  app.post(
    '/api/v1/session',
    { schema: { hide: true, body: z.strictObject({ token: z.string().trim() }) } },
    async (request, reply) => {
      const digest = sha256(request.body.token);
      const token = await fleet.apiTokens.find(digest);
      if (!token)
        throw new BeachheadError('Unauthorized', 'This is no token of this fleet, or it has been revoked.');
      const sealed = fleet.master.sealText(
        'session',
        JSON.stringify({ digest, until: Date.now() + LIFETIME }),
      );
      return reply.header('set-cookie', cookie(request, sealed, LIFETIME)).send(token);
    },
  );

  app.get('/api/v1/session', { schema: { hide: true } }, async (request) => {
    const digest = sessionOf(fleet, request);
    return (digest && (await fleet.apiTokens.find(digest))) ?? null;
  });

  app.delete('/api/v1/session', { schema: { hide: true } }, (request, reply) =>
    reply.header('set-cookie', cookie(request, '', 0)).send({}),
  );
}
