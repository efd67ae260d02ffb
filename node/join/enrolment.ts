/** The node's side of a join. */
import { X509Certificate } from 'node:crypto';
import { networkInterfaces } from 'node:os';
import { z } from 'zod';
import { GatewayClient, withGateway } from '../../adapters/gateway/client';
import { SiteIdentity, type IdentitySource } from '../../adapters/gateway/site-identity';
import { Uplink } from '../../adapters/gateway/uplink';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { sha256 } from '../../adapters/pki/digest';
import { createCsr } from '../../adapters/pki/keys';
import type { Log } from '../../adapters/system/log';
import { readCapped } from '../../adapters/system/streams';
import { readIdentity } from '../../model/certificates/identity';
import { BeachheadError, hasCode } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { MAX_INTERFACES, type AskingHost } from '../../model/nodes/invitations';
import type { JoinToken } from '../../model/nodes/join-token';
import { checkClock } from '../../model/sites/clock';
import { enrolmentReply, joinNews, TIME_HEADER } from '../../model/sites/gateway';
import { SECOND } from '../../model/values/quantities';
import type { CertificatesVolume, NodeIdentity } from './certificates-volume';

/**
 * Makes this host the node that the token names, and says whether its identity changed.
 * An identity that is here already is replaced only once the new one is in hand.
 */
export async function redeem(
  token: JoinToken,
  volume: CertificatesVolume,
  signal: AbortSignal,
  pinnedRoot?: string,
): Promise<boolean> {
  const { node, gateways, secret, httpProxy } = token;
  const root = pinnedRoot ?? (await fetchPinnedRoot(token, signal));

  const held = await volume.readIdentity().catch(() => undefined);
  if (
    held?.node === node &&
    fingerprintOf(held.root) === token.pin &&
    (await stillKnown({ ...held, gateways, httpProxy }, signal))
  ) {
    const moved = held.gateways.join() !== gateways.join() || held.httpProxy !== httpProxy;
    if (moved)
      await volume.saveIdentity({ ...held, gateways, httpProxy, wanted: undefined, fallbacks: undefined });
    return moved;
  }

  const key = await volume.pendingKey();
  const request = { node, secret, csr: createCsr(key, node), interfaces: ownInterfaces() };
  const { certificate, root: newest = root } = await withGateway(gateways, { root, httpProxy }, (gateway) =>
    gateway.post('/v1/enrolment', request, enrolmentReply, signal),
  );
  const fleet = readIdentity(new X509Certificate(certificate).subjectAltName ?? '')?.fleet;
  if (fleet === undefined)
    throw new BeachheadError('Corrupt', 'The gateway sent a certificate with no identity.');
  await volume.saveIdentity({ format: 1, fleet, node, gateways, root: newest, certificate, key, httpProxy });
  return true;
}

/** The worker has the host's network. The engine's own bridges look the same on every host, and are left out. */
function ownInterfaces(): AskingHost['interfaces'] {
  return Object.entries(networkInterfaces())
    .filter(([name]) => !/^(docker|podman|cni|br-|veth)/.test(name))
    .flatMap(([, addresses = []]) => addresses.find(({ internal, scopeid }) => !internal && !scopeid) ?? [])
    .slice(0, MAX_INTERFACES)
    .map(({ mac, address }) => ({ mac, address }));
}

/** A node authenticates each renewal with its current certificate. */
export function identityOfNode(held: NodeIdentity, volume: CertificatesVolume, log: Log): SiteIdentity {
  const gateway = new GatewayClient(held.gateways, held);
  const source: IdentitySource = {
    request: (csr) => gateway.post('/v1/identity/renewal', { csr }, enrolmentReply),
    save: (credentials) => volume.updateIdentity(gateway.route.certificate, credentials),
  };
  return new SiteIdentity(gateway, source, log);
}

export function uplinkOfNode(
  held: NodeIdentity,
  gateway: GatewayClient,
  volume: CertificatesVolume,
  log: Log,
): Uplink {
  return new Uplink(gateway, held, (state) => volume.updateIdentity(gateway.route.certificate, state), log);
}

/** The server's reason, if it has ended the join that this token was part of. */
export async function joinFailure(token: JoinToken, signal: AbortSignal): Promise<string | undefined> {
  const query = { node: token.node, secretDigest: sha256(token.secret) };
  try {
    const root = await fetchPinnedRoot(token, signal);
    const news = await withGateway(token.gateways, { root, httpProxy: token.httpProxy }, (gateway) =>
      gateway.post('/v1/enrolment/news', query, joinNews, signal),
    );
    return news.failure;
  } catch (error) {
    return hasCode(error, 'SecretInvalid')
      ? `The server has dropped or restarted the join of ${token.node}.`
      : undefined;
  }
}

export function fetchPinnedRoot(
  { gateways, pin, httpProxy }: JoinToken,
  signal: AbortSignal,
): Promise<string> {
  return withGateway(gateways, { httpProxy }, async (gateway) => {
    const wrongCa = new BeachheadError(
      'Unavailable',
      `What answers at ${gateways.join(' or ')} does not have the fleet CA that the token pins. ` +
        'Either the token is for another fleet, or something intercepts the connection.',
    );
    // This connection is unverified, so a refusal on it must not make us discard the join secret.
    const reply = await gateway.send(`/v1/roots/${pin}`, { signal }).catch((error: unknown) => {
      throw hasCode(error, 'Unavailable') ? error : wrongCa;
    });
    const der = await readCapped(reply.body, MAX_BYTES.gatewayBody, 'The fleet CA');
    if (sha256(der) !== pin) throw wrongCa;
    checkClock(Date.now(), Number(reply.headers[TIME_HEADER]) * SECOND);
    return new X509Certificate(der).toString();
  });
}

/** Asks the server whether an identity is still valid, since an unexpired certificate may have been revoked. */
async function stillKnown(identity: NodeIdentity, signal: AbortSignal): Promise<boolean> {
  try {
    await withGateway(identity.gateways, identity, (gateway) =>
      gateway.post('/v1/rejoin', {}, z.unknown(), signal),
    );
    return true;
  } catch (error) {
    if (hasCode(error, 'Revoked', 'Unauthorized')) return false;
    throw error;
  }
}
