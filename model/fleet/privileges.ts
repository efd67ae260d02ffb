/** The fields of a request that need more than its route does, because they would give away a secret or a host. */
import { BeachheadError } from '../errors';
import type { ProxyRequest } from '../proxies/record';
import { registrySecretOf, secretsToKeep } from '../proxies/registry/secrets';
import type { ProxySpec } from '../proxies/setting-schemas';
import { splitPassword } from '../values/addresses';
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

/** Where a proxy gets what it serves. */
type Upstream = Partial<Pick<ProxySpec, 'server' | 'serverCa' | 'httpProxy' | 'registries'>>;

/**
 * For an operator. A proxy's clients run the packages, images, boot files and Salt states that come from upstream, and
 * a node's own host may be such a client. So an operator chooses among the places that an admin has put `inUse`.
 */
export function checkUpstream(request: Partial<ProxyRequest>, inUse: (Upstream | undefined)[]): void {
  const wanted = { ...request, httpProxy: request.httpProxy && splitPassword(request.httpProxy).address };
  for (const field of ['server', 'serverCa', 'httpProxy', 'registries'] as const) {
    const known = new Set(inUse.flatMap((each) => each?.[field] ?? []));
    if ([wanted[field] ?? []].flat().every((value) => known.has(value))) continue;
    throw new BeachheadError(
      'Refused',
      `${field}: an operator may choose only one that a proxy has already. Ask an admin to set it on the first proxy.`,
    );
  }
}

/** A node's HTTP proxy is part of its join line, and access is what lets commands in. */
export function checkNodeFields({ role }: Rights, fields: { access?: unknown; httpProxy?: unknown }): void {
  for (const field of ['access', 'httpProxy'] as const)
    if (role !== 'admin' && fields[field] !== undefined)
      throw new BeachheadError('Refused', `${field}: changing this needs an admin's token.`);
}

/** The server would connect to that engine as itself, and it may be any host's, even the server's own. */
export function checkEngine(caller: Rights, { engine }: { engine?: string }): void {
  if (engine !== undefined && !isFleetAdmin(caller))
    throw new BeachheadError(
      'Refused',
      'engine: needs a token with no selector. Paste the join line instead.',
    );
}

/** Takes a secret's name, or a registry's NAME=SECRET. */
function isShared(setting: string): boolean {
  const name = setting.includes('=') ? registrySecretOf(setting).secret : setting;
  return name.startsWith(SHARED_SECRET_PREFIX);
}
