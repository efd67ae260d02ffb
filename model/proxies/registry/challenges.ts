/** What a registry's 401 asks for, and what its token service answers. */
import { z } from 'zod';
import { attempt } from '../../errors';
import { HOUR, SECOND } from '../../values/quantities';

export type Challenge =
  { scheme: 'basic' } | { scheme: 'bearer'; realm: string; service: string | undefined };

const SCHEME_OR_PARAMETER = /([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

/** Takes WWW-Authenticate, which may hold several challenges. A token is preferred, as it is by the engines. */
export function challengeIn(header: string | string[] | undefined): Challenge | undefined {
  const offers = new Map<string, Map<string, string>>();
  let parameters = new Map<string, string>();
  for (const [, word = '', quoted, bare] of [header ?? []].flat().join(',').matchAll(SCHEME_OR_PARAMETER)) {
    const value = quoted?.replace(/\\(.)/g, '$1') ?? bare;
    if (value === undefined) offers.set(word.toLowerCase(), (parameters = new Map<string, string>()));
    else parameters.set(word.toLowerCase(), value);
  }
  const bearer = offers.get('bearer');
  const realm = bearer?.get('realm');
  if (realm !== undefined) return { scheme: 'bearer', realm, service: bearer?.get('service') };
  return offers.has('basic') ? { scheme: 'basic' } : undefined;
}

/**
 * Where to ask for a token that may pull one repository. The scope is our own, whatever the challenge asked for.
 * Returns undefined if a login would leave TLS on its way there.
 */
export function tokenUrlOf(
  { realm, service }: Extract<Challenge, { scheme: 'bearer' }>,
  origin: string,
  repository: string | undefined,
): URL | undefined {
  const url = attempt(() => new URL(realm, origin));
  if (!url || !['https:', new URL(origin).protocol].includes(url.protocol)) return undefined;
  if (service !== undefined) url.searchParams.set('service', service);
  if (repository !== undefined) url.searchParams.set('scope', `repository:${repository}:pull`);
  return url;
}

const headerText = z
  .string()
  .regex(/^[!-~]*$/)
  .nullish();
const tokenReply = z.object({
  token: headerText,
  access_token: headerText,
  expires_in: z.number().catch(60),
});

/** `lifetime` is a little short, so that a token does not expire on its way. */
export function tokenIn(body: string): { token: string; lifetime: number } | undefined {
  const reply = tokenReply.safeParse(attempt((): unknown => JSON.parse(body))).data;
  const token = [reply?.token, reply?.access_token].find(Boolean);
  if (!reply || !token) return undefined;
  return { token, lifetime: Math.min(Math.max(reply.expires_in, 60) * SECOND, HOUR) - 10 * SECOND };
}
