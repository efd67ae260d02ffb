/** The settings of single sign-on, and who a provider's claims say that a person is. */
import { z } from 'zod';
import { attempt, BeachheadError } from '../errors';
import { isLoopback, unbracket, webAddress } from '../values/addresses';
import { selector } from '../values/labels';
import { signInLifetime } from '../values/quantities';
import { printable } from '../values/text';
import type { Caller } from './access';

export const OIDC_PATH = '/api/v1/oidc';

/** Some providers' ids are numbers, and YAML would round a long one. */
const text = z.string('must be text; put a number in quotes').trim().min(1, 'must not be empty');

const groupRule = z.strictObject({
  group: text,
  role: z
    .string()
    .trim()
    .toLowerCase()
    .pipe(z.enum(['viewer', 'operator', 'admin'], 'must be viewer, operator or admin')),
  selector: selector.optional(),
});

/** Whether a secret may be sent there. */
export function isPrivateRoute(address: string): boolean {
  const url = attempt(() => new URL(address));
  return url?.protocol === 'https:' || (url?.protocol === 'http:' && isLoopback(unbracket(url.hostname)));
}

export const oidcSettings = z.strictObject({
  issuer: text
    .refine(isPrivateRoute, 'must be a URL that starts with https://')
    // Given the document's own URL, the library would not check the issuer that the document names.
    .transform((url) => url.replace(/\/\.well-known\/openid-configuration$/, ''))
    .optional()
    .describe('The URL of an OpenID Connect provider, exactly as its `issuer`. It turns single sign-on on.'),
  clientId: text.optional().describe("The id of Beachhead's client at the provider."),
  clientSecretFile: text
    .optional()
    .describe("A file that holds that client's secret. Without it, the client is a public one."),
  clientAuth: z
    .enum(['basic', 'post'], 'must be basic or post')
    .default('basic')
    .describe(
      'How that secret is sent: `basic` for `client_secret_basic`, or `post` for `client_secret_post`.',
    ),
  caFile: text.optional().describe("The provider's private CA. By default the system's CAs are used."),
  url: webAddress
    .optional()
    .describe(
      "Where people's browsers reach the server. The provider sends them back to `/api/v1/oidc/callback` there. By default it is the API's address.",
    ),
  groups: z
    .preprocess(
      (value) => (typeof value === 'string' ? (attempt((): unknown => JSON.parse(value)) ?? value) : value),
      z.array(groupRule, 'must be a list of {group, role, selector}').min(1, 'must name a group'),
    )
    .optional()
    .describe(
      'A list of `group`, `role` and perhaps `selector`. A person gets the first whose group they are in. In the variable, write it as JSON.',
    ),
  groupsClaim: text
    .default('groups')
    .describe("The claim that lists a person's groups. It may be a path, such as `realm_access.roles`."),
  scopes: text
    .optional()
    .describe(
      'The scopes to ask for, with spaces between. By default they are `openid email profile`, and `groups` if the provider offers it.',
    ),
  lifetime: signInLifetime
    .default('12h')
    .describe("How long a sign-in lasts. A change of a person's groups counts from their next one."),
});

export type OidcSettings = z.output<typeof oidcSettings>;

export type Claims = Record<string, unknown>;

/** Undefined if the provider has not sent the claim. A claim's own name may have dots, as a URL has. */
export function groupsIn(claims: Claims, claim: string): string[] | undefined {
  const found =
    claims[claim] ??
    claim.split('.').reduce<unknown>((within, key) => (within as Claims | null)?.[key], claims);
  return found === undefined || found === null ? undefined : [found].flat().map(String);
}

/** The name always has an "@". No token's has, so nobody can appear in the audit trail as a token, or as "local". */
export function nameIn(claims: Claims, issuer: string): string {
  const isUnverified = String(claims.email_verified) === 'false';
  const [address] = [isUnverified ? undefined : claims.email].filter(isText);
  if (address?.includes('@')) return tidy(address);
  // People often choose their own user name, so it must not pass for another's address.
  const [user = ''] = [claims.preferred_username, claims.sub].filter(isText);
  return `${tidy(user)}@${new URL(issuer).hostname}`;
}

export function personIn(
  claims: Claims,
  { issuer = '', groups: rules = [], groupsClaim }: OidcSettings,
): Pick<Caller, 'name' | 'role' | 'selector'> | BeachheadError {
  const name = nameIn(claims, issuer);
  const groups = groupsIn(claims, groupsClaim);
  const rule = rules.find(({ group }) => groups?.includes(group));
  if (rule) return { name, role: rule.role, selector: rule.selector };
  return new BeachheadError(
    'Refused',
    groups
      ? `${name} is in no group that has a role here. Ask an admin to add you to one of those in oidc.groups.`
      : `The provider sent no claim "${groupsClaim}" for ${name}. Ask an admin to check oidc.groupsClaim and oidc.scopes.`,
  );
}

function isText(value: unknown): value is string {
  return typeof value === 'string' && value.trim() !== '';
}

function tidy(name: string): string {
  return printable(name).replace(/\s+/g, ' ').trim().toLowerCase().slice(0, 200);
}
