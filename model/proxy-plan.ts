import { endpointOf } from './addresses';
import { BeachheadError } from './errors';
import type { Fqdn } from './names';
import { proxySpec, type ProxyRequest, type ProxySpec, type Revision } from './proxy';
import type { Deployment } from './site';

/** The server's settings for requests that leave the parent out. */
export interface ParentDefaults {
  server?: string;
  serverCa?: string;
}

const DEFAULTS = { cnames: [], maxCacheMb: 102400, httpPort: 80, httpsPort: 443 };

/** Fills a request's gaps from `base`: the proxy as it is, or for a new one the default parent. */
export function completeSpec(request: ProxyRequest, base: ProxySpec | ParentDefaults): ProxySpec {
  const given = Object.entries(request as Record<string, unknown>).filter(([, value]) => value !== undefined);
  const merged = { ...DEFAULTS, ...base, ...Object.fromEntries(given) };
  if (merged.server === undefined) {
    throw invalid('server: is required, since no default parent is set (parent.server in the settings)');
  }
  const spec = proxySpec.parse(merged);
  spec.cnames = [...new Set(spec.cnames)].filter((name) => name !== request.fqdn).sort();

  if (spec.httpPort === spec.httpsPort)
    throw invalid(`httpsPort: must differ from httpPort, ${spec.httpPort}`);
  const parent = endpointOf(new URL(spec.server));
  const ownName = [request.fqdn, ...spec.cnames].some((name) => name === parent.host);
  if (ownName && [spec.httpPort, spec.httpsPort].includes(parent.port)) {
    throw invalid(`server: ${spec.server} is this proxy itself; give the server or proxy above it`);
  }
  return spec;
}

export function changedFields(before: ProxySpec, after: ProxySpec): (keyof ProxySpec)[] {
  return proxySpec.keyof().options.filter((field) => String(before[field]) !== String(after[field]));
}

/** Onboarding never alters a proxy: asking for the one that exists is harmless, for another an error. */
export function checkSameProxy(fqdn: Fqdn, existing: ProxySpec, wanted: ProxySpec): void {
  const differences = changedFields(existing, wanted).map((field) =>
    field === 'serverCa'
      ? 'another serverCa'
      : `${field} ${shown(existing[field])}, not ${shown(wanted[field])}`,
  );
  if (differences.length === 0) return;
  throw new BeachheadError(
    'Conflict',
    `${fqdn} already exists, with ${differences.join('; ')}. Change it with "beachhead proxy set ${fqdn}".`,
  );
}

/** What a change of settings must make anew. A host that a proxy has left must not keep working keys. */
export function renewalsFor(
  before: ProxySpec,
  after: ProxySpec,
): { identity: boolean; certificate: boolean } {
  const changed = changedFields(before, after);
  const identity = before.node !== undefined && changed.includes('node');
  return { identity, certificate: identity || changed.includes('cnames') };
}

/** What the revision's node is told, if it has one. */
export function deploymentOf(fqdn: Fqdn, revision: Revision, servingCa: string): Deployment | undefined {
  const { spec, incarnation, tarball, image, certificate } = revision;
  if (spec.node === undefined || image === undefined) return undefined;
  const ports = { http: spec.httpPort, https: spec.httpsPort };
  return {
    fqdn,
    node: spec.node,
    incarnation,
    tarball,
    image,
    ports,
    fingerprint: certificate.fingerprint,
    servingCa,
  };
}

function shown(value: string | number | string[] | undefined): string {
  return String(value ?? '') || 'none';
}

function invalid(message: string): BeachheadError {
  return new BeachheadError('InvalidInput', message);
}
