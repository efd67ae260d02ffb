import { X509Certificate } from 'node:crypto';
import { hostname } from 'node:os';
import type { Engine } from '../../adapters/engine/engine';
import { productOf } from '../../adapters/engine/facts';
import { readIdentity } from '../../model/certificates/identity';
import { LABEL, type HostReport } from '../../model/sites/engine';
import { VERSION } from '../../model/version';
import type { Membership } from '../cluster/membership';
import type { Healer } from '../healing/healer';

/** A node's status: what its endpoint answers, and what `node status` and `cluster status` ask it for. */
export async function describeHost(
  engine: Engine,
  membership: Membership,
  healer: Healer,
  certificate: string | undefined,
): Promise<HostReport> {
  const containers = (await engine.ourContainers()).map(({ name, labels, image, state, status }) => ({
    name,
    role: labels[LABEL.role] ?? '',
    image,
    state,
    status,
  }));
  const { kind, version, architecture } = await productOf(engine);
  return {
    hostname: hostname(),
    version: VERSION,
    engine: version,
    engineKind: kind,
    architecture,
    containers,
    images: await engine.images.ours(),
    identity: certificate === undefined ? undefined : identityIn(new X509Certificate(certificate)),
    cluster: await membership.status(),
    proxies: healer.proxies.map(({ kept, seen }) => ({ fqdn: kept.fqdn, ...seen })),
  };
}

function identityIn({ subjectAltName = '', validTo }: X509Certificate): HostReport['identity'] {
  return {
    name: readIdentity(subjectAltName)?.name ?? '',
    uri: subjectAltName.replace(/^URI:/, ''),
    expiresAt: new Date(validTo).toISOString(),
  };
}
