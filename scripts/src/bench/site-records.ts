/** Writes what a join and an onboarding leave in the store. Thousands of real ones would take hours. */
import { randomBytes, randomUUID } from 'node:crypto';
import { fingerprintOf } from '../../../adapters/pki/certificates';
import { sha256 } from '../../../adapters/pki/digest';
import { keyDigest, newPrivateKey, publicKeyOf } from '../../../adapters/pki/keys';
import type { Fleet } from '../../../adapters/store/fleet';
import { identityUri, type Identity } from '../../../model/certificates/identity';
import { nodeRecord, type NodeRecord } from '../../../model/nodes/record';
import { proxyRecord } from '../../../model/proxies/record';
import { certify } from '../../../services/certificates/issuing';
import type { OwnServer } from './own-server';

interface Holder extends Identity {
  certificate: string;
}

/** What a site's host would hold. */
export interface SiteSecrets {
  gateways: string[];
  root: string;
  key: string;
  node: Holder;
  proxy: Holder & { uri: string; enrolmentKey: string; container: string; presents: string };
}

export const nodeOf = (site: number): string => `shop${site}`;
export const proxyOf = (site: number): string => `proxy.shop${site}.example.com`;

/** Each site has three certificates of its own. They are all for one key, since a key takes a fifth of a second. */
export async function siteMaker(server: OwnServer): Promise<(site: number) => Promise<SiteSecrets>> {
  const { fleet } = server;
  const sample = 'sample.example.com';
  await server.execute('onboardProxy', sample, { fqdn: sample, server: 'up.example.com' });
  const { current } = await fleet.requireOnboarded(sample);
  await fleet.proxies.delete(sample);
  const trust = await fleet.authorities.read();
  const image = await fleet.images.find('proxy');
  const key = await newPrivateKey();
  const publicKey = publicKeyOf(key);

  return async (site) => {
    const node = await certified(fleet, 'node', nodeOf(site), publicKey);
    await fleet.nodes.put(node.name, joinedNode(node, publicKey));

    const proxy = await certified(fleet, 'proxy', proxyOf(site), publicKey);
    const { name, incarnation } = proxy;
    const enrolmentKey = randomBytes(32).toString('base64url');
    const pem = trust.ours.certifyServer(key, [name], {}, fleet.policy.lifetimes.proxy).certificate;
    const sealedKey = fleet.master.sealText(`serving-key/${name}`, key);
    const revision = {
      ...current,
      spec: { ...current.spec, node: node.name },
      incarnation,
      image,
      enrolmentKey: fleet.master.sealText(`enrolment-key/${name}`, enrolmentKey),
      certificate: { ...current.certificate, pem, fingerprint: fingerprintOf(pem), sealedKey },
    };
    await fleet.proxies.put(name, proxyRecord.parse({ format: 1, fqdn: name, current: revision }));
    const container = randomUUID();
    await fleet.enrolments.put(name, { format: 1, keyDigest: sha256(container), earlier: [] });
    return {
      gateways: current.gateways ?? [],
      root: trust.fleet.certificate,
      key,
      node,
      proxy: { ...proxy, uri: identityUri(fleet.id, proxy), enrolmentKey, container, presents: pem },
    };
  };
}

export function joinedNode({ name, incarnation }: Identity, publicKey: string): NodeRecord {
  return nodeRecord.parse({
    format: 1,
    name,
    identity: { incarnation, keyDigest: keyDigest(publicKey), invitation: incarnation },
    joinedAt: new Date().toISOString(),
    join: { operation: 'join', invitation: incarnation, request: { name }, state: 'done' },
  });
}

async function certified(fleet: Fleet, kind: Identity['kind'], name: string, key: string): Promise<Holder> {
  const identity = { kind, name, incarnation: randomBytes(8).toString('hex') };
  const { certificate } = await certify(fleet, identity, key);
  await fleet.identities[kind].begin(identity, certificate);
  return { ...identity, certificate };
}
