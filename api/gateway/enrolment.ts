/** The calls that need no certificate, since they are how a host gets one. */
import { z } from 'zod';
import { sameSecret, sha256 } from '../../adapters/pki/digest';
import { keyDigest } from '../../adapters/pki/keys';
import { publicKeyOfCsr } from '../../adapters/pki/signing-requests';
import { readWhole } from '../../adapters/store/object-store';
import { sha256Hex } from '../../model/certificates/identity';
import { BeachheadError } from '../../model/errors';
import { secretExpired, secretInvalid, secretUsed, type Claim } from '../../model/nodes/join';
import type { NodeRecord } from '../../model/nodes/record';
import { MESSAGES } from '../../model/operations/steps';
import { enrolmentRequest, joinEnquiry } from '../../model/sites/gateway';
import { certify } from '../../services/certificates/issuing';
import type { Services } from '../../services/services';
import type { AuthenticationLimiter } from './authentication-limiter';
import { InvitedHosts } from './invited-hosts';
import { joinScriptObject } from './join-script';
import type { GatewayRoutes } from './routes';

export function enrolmentRoutes(
  app: GatewayRoutes,
  services: Services,
  limiter: AuthenticationLimiter,
): void {
  const { fleet, operations, joinTokens } = services;
  const invited = new InvitedHosts(services);
  const params = z.object({ digest: sha256Hex });

  /** Checks a secret at the gateway, so that a wrong guess uses up no join attempt and reaches no workflow. */
  const recognise = (
    address: string,
    node: string,
    matches: (secret: string) => boolean,
  ): Promise<{ record: NodeRecord; attempt: number }> =>
    limiter.check(address, async () => {
      const record = await fleet.nodes.get(node);
      const attempt = record && joinTokens.attemptOf(record, matches);
      // An unknown node gets the same answer as a wrong secret, so that an anonymous client cannot discover node names.
      if (!record || attempt === undefined) throw secretInvalid(node);
      return { record, attempt };
    });

  const incarnationFor = async (
    { name, join, identity }: NodeRecord,
    attempt: number,
    digest: string,
  ): Promise<string> => {
    const { invitation, operation } = join;
    if (identity?.invitation === invitation) {
      if (identity.keyDigest === digest) return identity.incarnation;
      throw secretUsed(name);
    }
    const claim: Claim = { by: 'key', invitation, attempt, keyDigest: digest };
    const granted =
      join.state === 'open' ? await operations.update<string>(operation, MESSAGES.claim, claim) : undefined;
    if (granted === undefined) throw join.state === 'done' ? secretUsed(name) : secretExpired(name);
    return granted;
  };

  // A join command from before a CA rotation pins an earlier root, to which the gateway's chain still leads.
  app.get('/v1/roots/:digest', { schema: { params } }, async (request, reply) => {
    const roots = await fleet.authorities.recentRoots();
    const root = roots.find(({ fingerprint }) => fingerprint === request.params.digest);
    if (!root) throw new BeachheadError('NotFound', 'This is another fleet.');
    return reply.type('application/pkix-cert').send(root.certificate.raw);
  });

  app.get('/v1/join/:digest', { schema: { params } }, async (request, reply) => {
    const script = await readWhole(fleet.store, joinScriptObject(request.params.digest));
    if (!script) throw new BeachheadError('NotFound', 'This line is for another fleet.');
    return reply.type('text/x-shellscript').send(script);
  });

  app.post(
    '/v1/enrolment',
    { schema: { body: enrolmentRequest } },
    async ({ body: { node, secret, csr, interfaces }, ip }) => {
      const invitation =
        fleet.invitations.idIn(secret) ?? (await recognise(ip, node, (real) => sameSecret(real, secret)));
      const publicKey = publicKeyOfCsr(csr);
      const host = { name: node, keyDigest: keyDigest(publicKey), address: ip, interfaces };
      const incarnation = await (typeof invitation === 'string'
        ? invited.incarnationFor({ ...host, invitation })
        : incarnationFor(invitation.record, invitation.attempt, host.keyDigest));

      const identity = { kind: 'node' as const, name: node, incarnation };
      const issued = await fleet.identities.node.of(identity);
      if (issued)
        return { certificate: issued.pem, root: (await fleet.authorities.read()).fleet.certificate };
      const reply = await certify(fleet, identity, publicKey);
      await fleet.identities.node.begin(identity, reply.certificate);
      return reply;
    },
  );

  app.post(
    '/v1/enrolment/news',
    { schema: { body: joinEnquiry } },
    async ({ body: { node, secretDigest }, ip }) => {
      const { join } = (await recognise(ip, node, (real) => sameSecret(sha256(real), secretDigest))).record;
      return { failure: join.state === 'done' ? `Another host has joined as ${node}.` : join.failure };
    },
  );
}
