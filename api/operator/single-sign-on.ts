/**
 * Sign-in by OpenID Connect. A sign-in is an API token with the person's name and an expiry, so all that checks tokens
 * checks people too. What a sign-in has so far is in a sealed cookie, so any server can finish it.
 */
import { parse, serialize } from 'cookie';
import type { FastifyError, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { sha256 } from '../../adapters/pki/digest';
import { Sessions } from '../../adapters/store/sessions';
import type { Checks, OpenIdProvider } from '../../adapters/system/openid-provider';
import { sha256Hex } from '../../model/certificates/identity';
import { attempt, BeachheadError, STATUS_OF } from '../../model/errors';
import { describeRights, type Caller } from '../../model/fleet/access';
import { nameIn, OIDC_PATH, personIn, type Claims } from '../../model/fleet/single-sign-on';
import { millisecondsOf, MINUTE, SECOND } from '../../model/values/quantities';
import { auditAttempt, auditRefusal } from '../auditing';
import { errorToReport } from '../conventions';
import type { OperatorParts, Routes } from './routes';
import { beginSession } from './sessions';
import { sendCode, sendFailure, sendSignedIn } from './sign-in-pages';

const TIME_TO_SIGN_IN = 15 * MINUTE;
const TIME_TO_PASTE = 5 * MINUTE;
const PURPOSE = 'single-sign-on';

const startQuery = z.object({
  next: z.string().max(2000).startsWith('/').catch('/'),
  /** For the CLI: the digest of a secret that it must show together with the code. */
  challenge: sha256Hex.optional(),
});

type Pending = Checks & z.output<typeof startQuery> & { until: number };

export function singleSignOnRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet, provider, log } = parts;
  const schema = { hide: true };

  app.get('/api/v1/sign-in', { schema }, () => ({ oidc: provider !== undefined }));

  // For "beachhead login", which checks them against a fingerprint. The gateway gives these to anyone too.
  app.get('/api/v1/fleet-ca', { schema }, async () =>
    (await fleet.authorities.recentRoots())
      .toSorted((a, b) => Number(b.status === 'current') - Number(a.status === 'current'))
      .map(({ certificate }) => String(certificate)),
  );

  app.post(
    `${OIDC_PATH}/token`,
    { schema: { ...schema, body: z.strictObject({ code: z.string().trim(), verifier: z.string() }) } },
    async ({ body: { code, verifier } }) => {
      const codes = new Sessions(fleet.store, `cli/${sha256(verifier)}/`);
      const digest = await codes.tokenDigestOf(code);
      const person = digest === undefined ? undefined : await fleet.apiTokens.find(digest);
      if (digest === undefined || !person)
        throw new BeachheadError(
          'SecretInvalid',
          'The code is wrong, used or too old. Run "beachhead login" again.',
        );
      // The store has only the digest of the token that the sign-in made, so the CLI gets a new one in its place.
      await Promise.all([codes.end(code), fleet.apiTokens.records.delete(digest)]);
      return { token: await fleet.apiTokens.create(person) };
    },
  );

  void app.register((pages: Routes, _, done) => {
    pages.addHook('onRequest', (_request, reply, next) => {
      void reply.headers({ 'cache-control': 'no-store', 'referrer-policy': 'no-referrer' });
      next();
    });
    pages.setErrorHandler((thrown: FastifyError, request, reply) => {
      const { code, message } = errorToReport(thrown, request.routeOptions, log);
      void sendFailure(reply.code(STATUS_OF[code]), message);
    });
    if (provider) browserRoutes(pages, parts, provider);
    else
      pages.get(`${OIDC_PATH}/start`, { schema }, () => {
        throw new BeachheadError('NotFound', 'Single sign-on is not set up. Sign in with an API token.');
      });
    done();
  });
}

function browserRoutes(app: Routes, parts: OperatorParts, provider: OpenIdProvider): void {
  const { fleet } = parts;
  const starting = { schema: { hide: true, querystring: startQuery } };
  /** It has the state in its name, so that two tabs can sign in at once. */
  const cookie = (state: string, value: string, lifetime: number): string =>
    serialize(`beachhead-sign-in-${state}`, value, {
      path: OIDC_PATH,
      maxAge: lifetime / SECOND,
      httpOnly: true,
      sameSite: 'lax',
      secure: provider.ownUrl.startsWith('https:'),
    });

  // The browser may know this server by another name, and the cookie must be for the one that it comes back to.
  app.get(`${OIDC_PATH}/start`, starting, (request, reply) =>
    reply.redirect(`${provider.ownUrl}${OIDC_PATH}/authorize${queryOf(request)}`),
  );

  app.get(`${OIDC_PATH}/authorize`, starting, async ({ query }, reply) => {
    const { url, checks } = await provider.begin();
    const pending: Pending = { ...checks, ...query, until: Date.now() + TIME_TO_SIGN_IN };
    const sealed = fleet.master.sealText(PURPOSE, JSON.stringify(pending));
    return reply.header('set-cookie', cookie(checks.state, sealed, TIME_TO_SIGN_IN)).redirect(url.href);
  });

  app.get(
    `${OIDC_PATH}/callback`,
    { schema: { hide: true, querystring: z.object({ state: z.string().default('') }) } },
    async (request, reply) => {
      const sealed = parse(request.headers.cookie ?? '')[`beachhead-sign-in-${request.query.state}`] ?? '';
      const pending = attempt(() => JSON.parse(fleet.master.openText(PURPOSE, sealed)) as Pending);
      if (!pending || pending.until < Date.now())
        throw new BeachheadError(
          'Unauthorized',
          'This sign-in did not begin in this browser, or took too long. Sign in again.',
        );
      void reply.header('set-cookie', cookie(pending.state, '', 0));

      const person = await admit(
        parts,
        provider,
        await provider.finish(queryOf(request), pending),
        request.ip,
      );
      const digest = sha256(await fleet.apiTokens.create(person));
      if (pending.challenge === undefined) {
        const pageKey = await beginSession(fleet, reply, {
          digest,
          lifetime: millisecondsOf(provider.settings.lifetime),
        });
        // Put after our own address, no path can lead to another site.
        return sendSignedIn(reply, pageKey, provider.ownUrl + pending.next);
      }
      const code = await new Sessions(fleet.store, `cli/${pending.challenge}/`).begin(digest, TIME_TO_PASTE);
      return sendCode(reply, person.name, code);
    },
  );
}

async function admit(
  parts: OperatorParts,
  { settings }: OpenIdProvider,
  claims: Claims,
  address: string,
): Promise<Caller> {
  const person = personIn(claims, settings);
  const entry = { address, action: 'Sign in', request: `GET ${OIDC_PATH}/callback` };
  if (person instanceof BeachheadError) {
    await auditRefusal(parts, nameIn(claims, settings.issuer ?? ''), entry, person);
    throw person;
  }
  await parts.fleet.hold.refuse();
  const recordOutcome = await auditAttempt(parts, person.name, { ...entry, subject: describeRights(person) });
  await parts.fleet.apiTokens.deleteSignIns('expired');
  await recordOutcome({ status: 200 });
  const expiresAt = new Date(Date.now() + millisecondsOf(settings.lifetime)).toISOString();
  return { ...person, expiresAt, sso: true };
}

function queryOf({ url }: FastifyRequest): string {
  return /\?.*/s.exec(url)?.[0] ?? '';
}
