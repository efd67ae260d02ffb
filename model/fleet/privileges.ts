/** The fields of a request that need more than its route does, because they would give away a secret or a host. */
import { BeachheadError } from '../errors';
import type { ProxyRequest } from '../proxies/record';
import { registrySecretOf, secretsToKeep } from '../proxies/registry/secrets';
import type { ProxySpec } from '../proxies/setting-schemas';
import { isFleetAdmin, type Rights } from './access';

/** An admin offers a stored secret to operators, and to admins with a selector, by a name that starts with this. */
export const SHARED_SECRET_PREFIX = 'operator.';

/**
 * Whoever names a stored secret can have it sent to a server of their own. This goes by the field's name, so that a new
 * field is covered from the start. `kept` has the secrets that the subject would have anyway.
 */
export function checkSecrets(caller: Rights, fields: object, kept: Record<string, unknown> = {}): void {
  if (isFleetAdmin(caller)) return;
  for (const [field, value] of Object.entries(fields)) {
    if (!/Secrets?$/.test(field)) continue;
    const added = [value].flat().filter((each) => each && ![kept[field]].flat().includes(each));
    if (added.every((each) => isShared(String(each)))) continue;
    throw new BeachheadError(
      'Refused',
      `${field}: only an admin with no selector may name a stored secret, unless its name starts with "${SHARED_SECRET_PREFIX}".`,
    );
  }
}

/** A proxy's secret counts as kept only while it goes to the same place. */
export function checkSecretsOfProxy(
  caller: Rights,
  request: Partial<ProxyRequest>,
  before: ProxySpec | undefined,
): void {
  const { httpProxy = before?.httpProxy, registries = before?.registries ?? [] } = request;
  checkSecrets(caller, request, {
    keySecret: before?.keySecret,
    httpProxySecret: httpProxy === before?.httpProxy ? before?.httpProxySecret : undefined,
    registrySecrets: secretsToKeep(before ?? {}, registries),
  });
}

/** The way to Uyuni that an admin has set up: its URL or those of the proxies under it, and its CA. */
export interface UyuniRoute {
  servers: string[];
  ca?: string;
}

/**
 * A proxy sends its registries' logins upstream, and under Uyuni its own credentials and its clients' too. It also
 * boots those clients from what its parent gives it. So an operator may not put a server of their own on that path.
 */
export function checkUpstream(
  { role }: Rights,
  { before, after }: { before?: ProxySpec; after: ProxySpec },
  uyuni: UyuniRoute,
): void {
  if (role === 'admin') return;
  const require = (field: 'server' | 'serverCa' | 'httpProxy', allowed: unknown[], which: string): void => {
    if (after[field] !== undefined && !allowed.includes(after[field]))
      throw needsAdmin(`${field}: choosing this for a proxy ${which}`);
  };
  if (after.uyuni) {
    // What it had before it came under Uyuni may be an operator's choice.
    const vetted = before?.uyuni ? before : undefined;
    require('server', [vetted?.server, ...uyuni.servers], 'under Uyuni');
    require('serverCa', [vetted?.serverCa, uyuni.ca], 'under Uyuni');
    require('httpProxy', [vetted?.httpProxy], 'under Uyuni');
  }
  if (!after.registrySecrets.every(isShared))
    for (const field of ['serverCa', 'httpProxy'] as const)
      require(field, [before?.[field]], 'with a login to a registry');
}

/**
 * The workflow plans the request again once it has the proxy's lock. By then another request may have changed the
 * proxy or its parent, and two that each passed `checkUpstream` could add up to one that would not.
 */
export function withUpstreamFixed<Request extends ProxyRequest>(
  { role }: Rights,
  request: Request,
  after: ProxySpec,
): Request {
  const touches = (['server', 'serverCa', 'httpProxy', 'uyuni'] as const).some(
    (field) => request[field] !== undefined,
  );
  if (role === 'admin' || !touches) return request;
  const { server, serverCa, httpProxy = null, uyuni } = after;
  return { ...request, server, serverCa, httpProxy, uyuni };
}

/** A node's HTTP proxy is part of its join line, and access is what lets commands in. */
export function checkNodeFields({ role }: Rights, fields: { access?: unknown; httpProxy?: unknown }): void {
  for (const field of ['access', 'httpProxy'] as const)
    if (role !== 'admin' && fields[field] !== undefined) throw needsAdmin(`${field}: changing this`);
}

/** The server would connect to that engine as itself, and it may be any host's, even the server's own. */
export function checkEngine(caller: Rights, { engine }: { engine?: string }): void {
  if (engine !== undefined && !isFleetAdmin(caller))
    throw new BeachheadError(
      'Refused',
      'engine: needs a token with no selector. Paste the join line instead.',
    );
}

export function needsAdmin(what: string): BeachheadError {
  return new BeachheadError('Refused', `${what} needs an admin's token.`);
}

/** Takes a secret's name, or a registry's NAME=SECRET. */
function isShared(setting: string): boolean {
  const name = setting.includes('=') ? registrySecretOf(setting).secret : setting;
  return name.startsWith(SHARED_SECRET_PREFIX);
}
