/**
 * Turns records into entries of a fleet file. Defaults are left out, and so are secrets, including the names of those
 * that the API stored automatically ("stashed").
 */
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
  membership: (MemberSettings & { cluster?: string }) | undefined,
): object {
  const { labels, bandwidth, window } = settings ?? {};
  const member = memberSettings
    .omit({ leaveOtherCluster: true })
    .strip()
    .parse(membership ?? {});
  return unlike({ labels: {} }, { name, cluster: membership?.cluster, ...member, labels, bandwidth, window });
}

export function entryOfProxy(fqdn: string, spec: ProxySpec): object {
  const stashed = spec.httpProxySecret?.startsWith('stash-');
  const secrets = {
    certificate: undefined,
    keySecret: undefined,
    registrationSecret: undefined,
    ...(stashed && { httpProxySecret: undefined }),
  };
  // The record keeps a subject after the TLS mode changes, but a file may give one only with generated TLS.
  const subject = spec.tls === 'generated' ? spec.subject : {};
  // Under Uyuni these two have other defaults, and a source alone would turn TFTP on.
  const tftp = (spec.uyuni || spec.tftpFrom !== 'sync') && { tftp: spec.tftp, tftpFrom: spec.tftpFrom };
  return { fqdn, ...unlike(proxySpec.parse({ server: '' }), { ...spec, ...secrets, subject }), ...tftp };
}

function unlike(defaults: Record<string, unknown>, fields: object): object {
  return Object.fromEntries(
    Object.entries(fields).filter(
      ([field, value]) => value !== undefined && JSON.stringify(value) !== JSON.stringify(defaults[field]),
    ),
  );
}
