/** The fleet as entries of a file. Defaults are left out, and so is all that is or names a stashed secret. */
import { clusterConfiguration } from '../../clusters/configuration';
import { memberSettings, type ClusterRecord, type MemberSettings } from '../../clusters/record';
import type { NodeSettings } from '../../nodes/record';
import { proxySpec, type ProxySpec } from '../../proxies/setting-schemas';

export function entryOfCluster({ name, driver, initNode, configuration }: ClusterRecord): object {
  const own = unlike(clusterConfiguration.parse({}), configuration);
  return unlike({ configuration: {} }, { name, driver, initNode, configuration: own });
}

export function entryOfNode(
  name: string,
  settings: NodeSettings | undefined,
  seat: (MemberSettings & { cluster?: string }) | undefined,
): object {
  const { labels, bandwidth, window } = settings ?? {};
  const member = memberSettings
    .omit({ leaveOtherCluster: true })
    .strip()
    .parse(seat ?? {});
  return unlike({ labels: {} }, { name, cluster: seat?.cluster, ...member, labels, bandwidth, window });
}

export function entryOfProxy(fqdn: string, spec: ProxySpec): object {
  const stashed = spec.httpProxySecret?.startsWith('stash-');
  const secrets = {
    certificate: undefined,
    keySecret: undefined,
    registrationSecret: undefined,
    ...(stashed && { httpProxySecret: undefined }),
  };
  // A subject outlives a change of TLS mode, and is refused beside any but the generated one.
  const subject = spec.tls === 'generated' ? spec.subject : {};
  return { fqdn, ...unlike(proxySpec.parse({ server: '' }), { ...spec, ...secrets, subject }) };
}

function unlike(defaults: Record<string, unknown>, fields: object): object {
  return Object.fromEntries(
    Object.entries(fields).filter(
      ([field, value]) => value !== undefined && JSON.stringify(value) !== JSON.stringify(defaults[field]),
    ),
  );
}
