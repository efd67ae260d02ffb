import { BeachheadError, invalid } from '../errors';
import type { Deployment } from '../sites/engine';
import { checkHttpProxyLogin, endpointOf } from '../values/addresses';
import { withLabelChanges } from '../values/labels';
import type { Fqdn } from '../values/names';
import { PLACED_FILES, PROXY_CONFIG_DIRECTORY, SALT_PORTS } from './files';
import { carriesSalt, carriesSsh, type ProxyRequest, type Revision } from './record';
import { checkRegistries, secretsToKeep } from './registry/secrets';
import { HIDDEN_SETTINGS, proxySpec, settingsWhere, type ProxySpec } from './setting-schemas';
import type { ProxySetting } from './settings';

/** The server's settings for requests that leave the parent out. */
export interface ParentDefaults {
  server?: string;
  serverCa?: string;
}

/**
 * A new proxy under Uyuni serves its parent's boot files, as Uyuni's own does, unless it seems to share its host. One
 * that exists keeps what it has, or the command that once added it would now conflict with it.
 */
export function tftpUnderUyuni(
  { salt, httpPort = 80, httpsPort = 443 }: ProxyRequest,
  existing: ProxySpec | undefined,
): Pick<ProxySpec, 'tftp' | 'tftpFrom'> {
  if (existing) return { tftp: existing.tftp, tftpFrom: existing.tftpFrom };
  return { tftp: carriesSalt({ salt, httpPort, httpsPort }), tftpFrom: 'parent' };
}

/** Fills a request's gaps from `base`: the proxy as it is, or for a new one the default parent. */
export function completeSpec(request: ProxyRequest, base: Partial<ProxySpec>): ProxySpec {
  const given = Object.entries(request as Record<string, unknown>).filter(([, value]) => value !== undefined);
  const tls = request.tls ?? (request.certificate === undefined ? base.tls : 'own');
  const merged = {
    ...base,
    // When the certificate or the HTTP proxy is replaced, drop the secrets that belonged to the old one.
    ...(tls !== 'own' && { certificate: undefined, keySecret: undefined }),
    ...(request.httpProxy !== undefined &&
      request.httpProxy !== base.httpProxy && { httpProxySecret: undefined }),
    ...(request.registries && { registrySecrets: secretsToKeep(base, request.registries) }),
    ...(request.tftpFrom !== undefined && { tftp: true }),
    ...Object.fromEntries(given.map(([field, value]) => [field, value ?? undefined])),
    tls,
    subject: { ...base.subject, ...request.subject },
    labels: withLabelChanges(base.labels, request.labels ?? {}),
  };
  if (merged.server === undefined) {
    throw invalid('server: is required, since no default parent is set (parent.server in the settings)');
  }
  const spec = proxySpec.parse(merged);
  spec.cnames = [...new Set(spec.cnames)].filter((name) => name !== request.fqdn).sort();
  for (const list of ['allowPaths', 'registries', 'registrySecrets'] as const)
    spec[list] = [...new Set(spec[list])].sort();
  checkRegistries(spec);
  checkAddresses(request.fqdn, spec);
  checkUyuniOnly(request, spec);
  checkTls(request, spec);
  return spec;
}

function checkAddresses(fqdn: Fqdn, spec: ProxySpec): void {
  const ports = [spec.httpPort, spec.httpsPort];
  if (spec.httpPort === spec.httpsPort)
    throw invalid(`httpsPort: must differ from httpPort, ${spec.httpPort}`);
  if (carriesSalt(spec) && Object.values(SALT_PORTS).some((port) => ports.includes(port)))
    throw invalid('salt: needs the ports 4505 and 4506; choose others for HTTP and HTTPS');
  const taken = [...ports, ...(carriesSalt(spec) ? Object.values(SALT_PORTS) : [])];
  if (carriesSsh(spec) && taken.includes(spec.sshPort))
    throw invalid(
      `sshPort: ${spec.sshPort} is another of its ports; choose another, or leave SSH out with --no-ssh`,
    );
  const parent = endpointOf(new URL(spec.server));
  if ([fqdn, ...spec.cnames].some((name) => name === parent.host) && ports.includes(parent.port))
    throw invalid(`server: ${spec.server} is this proxy itself; give the server or proxy above it`);
  checkHttpProxyLogin(spec);
}

function checkUyuniOnly({ ssh, allowPaths = [] }: ProxyRequest, { uyuni }: ProxySpec): void {
  if (uyuni) return;
  if (ssh) throw invalid('ssh: needs a proxy under Uyuni, which makes the keys; leave it out');
  if (allowPaths.length > 0)
    throw invalid('allowPaths: has no use, since a proxy that is not under Uyuni forwards every path');
}

function checkTls(request: ProxyRequest, { tls, certificate, keySecret }: ProxySpec): void {
  if (tls !== 'own' && (certificate ?? keySecret) !== undefined)
    throw invalid(`certificate: has no use with tls ${tls}; leave it out, or choose tls own`);
  if (tls !== 'generated' && Object.keys(request.subject ?? {}).length > 0)
    throw invalid(`subject: has no use with tls ${tls}; it is for a generated certificate`);
  if (certificate !== undefined && keySecret === undefined)
    throw invalid('key: is required with a certificate');
  if (certificate === undefined && keySecret !== undefined)
    throw invalid('certificate: is required with a key');
}

export function changedFields(before: ProxySpec, after: ProxySpec): (keyof ProxySpec)[] {
  return proxySpec.keyof().options.filter((field) => shown(before[field]) !== shown(after[field]));
}

/** Onboarding never alters a proxy. Repeating it with the same settings is harmless, and with others it is an error. */
export function checkSameProxy(fqdn: Fqdn, existing: ProxySpec, wanted: ProxySpec): void {
  const differences = changedFields(existing, wanted).map((field) =>
    HIDDEN_SETTINGS.includes(field)
      ? `another ${field}`
      : `${field} ${shown(existing[field])}, not ${shown(wanted[field])}`,
  );
  if (differences.length === 0) return;
  throw new BeachheadError(
    'Conflict',
    `${fqdn} already exists, with ${differences.join('; ')}. Change it with "beachhead proxy set ${fqdn}".`,
  );
}

export type Renewals = Record<NonNullable<ProxySetting['renews']>[number], boolean>;

export function renewalsFor(before: ProxySpec, after: ProxySpec): Renewals {
  const changed = changedFields(before, after);
  const due = (what: keyof Renewals): boolean =>
    settingsWhere(({ renews }) => renews?.includes(what)).some((name) => changed.includes(name));
  return {
    identity: due('identity'),
    certificate: due('certificate'),
    registration: due('registration'),
    limits: due('limits'),
  };
}

/** A request with no settings upgrades the proxy to the server's current image. Any other request keeps the image. */
export function asksForUpgrade(request: ProxyRequest): boolean {
  return Object.entries<unknown>(request).every(([field, value]) => field === 'fqdn' || value === undefined);
}

/** What the revision's node needs to run it. Returns undefined if the revision has no node. */
export function deploymentOf(fqdn: Fqdn, revision: Revision, servingCa: string): Deployment | undefined {
  const { spec, incarnation, tarball, configuration, image, certificate } = revision;
  if (spec.node === undefined || image === undefined) return undefined;
  return {
    fqdn,
    node: spec.node,
    incarnation,
    tarball,
    configuration,
    image,
    ports: {
      http: spec.httpPort,
      https: spec.tls === 'none' ? undefined : spec.httpsPort,
      ssh: carriesSsh(spec) ? spec.sshPort : undefined,
    },
    salt: carriesSalt(spec),
    tftp: spec.tftp,
    firewall: spec.firewall,
    fingerprint: certificate?.fingerprint,
    servingCa,
  };
}

export function awaitsCertificate({ tls, certificate }: ProxySpec): boolean {
  return tls === 'own' && certificate === undefined;
}

/** What is left for the operator to do about TLS. `folder` is where the proxy's node keeps its configuration. */
export function nextStepsFor(fqdn: Fqdn, spec: ProxySpec, folder?: string): string[] {
  if (spec.tls === 'none') {
    const salt = carriesSalt(spec) ? ' Pass TCP ports 4505 and 4506 through untouched, for Salt.' : '';
    const ssh = carriesSsh(spec) ? ` Pass TCP port ${spec.sshPort} through for Salt SSH.` : '';
    return [
      `It serves plain HTTP only. Your TLS terminator must answer on port 443 with a certificate for ` +
        `${[fqdn, ...spec.cnames].join(', ')}, and forward to port ${spec.httpPort} with the path, the query and the ` +
        `Authorization and X-Mgr-Auth headers unchanged. It must set X-Forwarded-For, and must not cache.${salt}${ssh}`,
    ];
  }
  if (!awaitsCertificate(spec)) return [];
  const place =
    folder === undefined
      ? `beside config.yaml, in the folder that the container has at ${PROXY_CONFIG_DIRECTORY}`
      : `in ${folder} on ${spec.node ?? ''}`;
  return [
    `It serves HTTPS as soon as ${PLACED_FILES.certificate} (your certificate and its intermediates) and ` +
      `${PLACED_FILES.key} (unencrypted) are ${place}. Or give them with "beachhead proxy set ${fqdn} --cert FILE --key FILE".`,
  ];
}

function shown(value: ProxySpec[keyof ProxySpec]): string {
  if (typeof value !== 'object' || Array.isArray(value)) return String(value ?? '') || 'none';
  return shown(Object.entries(value).map((entry) => entry.join('=')));
}
