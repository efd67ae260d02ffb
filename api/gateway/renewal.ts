/** How a site renews its identity: it requests a certificate for a new key, tests it, saves it, and confirms that. */

import { keyDigest } from '../../adapters/pki/keys';
import { publicKeyOfCsr } from '../../adapters/pki/signing-requests';
import { invalid } from '../../model/errors';
import { identityRenewalRequest } from '../../model/sites/gateway';
import { certify } from '../../services/certificates/issuing';
import type { Services } from '../../services/services';
import type { Callers } from './callers';
import type { GatewayRoutes } from './routes';

export function renewalRoutes(app: GatewayRoutes, { fleet }: Services, callers: Callers): void {
  // A node whose certificate ran out while the server was gone must renew it before it can show its revocation list.
  const config = { duringHold: true };

  /** For nodes only. A proxy renews by enrolling again. */
  app.post('/v1/identity/renewal', { config, schema: { body: identityRenewalRequest } }, async (request) => {
    const caller = await callers.identifyRenewing(request);
    const publicKey = publicKeyOfCsr(request.body.csr);
    if (keyDigest(publicKey) === caller.keyDigest) throw invalid('csr: must be for a new key');
    // The node's confirmation of its last renewal may have been lost. Record the key that it is using first, so that
    // the new offer does not invalidate that key.
    await fleet.identities.node.adopt(caller, caller.certificate);
    const reply = await certify(fleet, caller, publicKey);
    await fleet.identities.node.offer(caller, reply.certificate);
    return reply;
  });

  app.post('/v1/identity/trial', { config }, async (request) => {
    await callers.identify(request, 'site');
    return {};
  });

  app.post('/v1/identity/adoption', { config }, async (request) => {
    const caller = await callers.identify(request, 'site');
    await fleet.identities[caller.kind].adopt(caller, caller.certificate);
    return {};
  });
}
