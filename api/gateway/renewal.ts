/** How a site goes from one key to the next: it asks, tries the new one out, saves it, and says that it has. */

import { keyDigest, publicKeyOfCsr } from '../../adapters/pki/keys';
import { invalid } from '../../model/errors';
import { identityRenewalRequest } from '../../model/sites/gateway';
import { certify } from '../../services/certificates/issuing';
import type { Services } from '../../services/services';
import type { Callers } from './callers';
import type { GatewayRoutes } from './routes';

export function renewalRoutes(app: GatewayRoutes, { fleet }: Services, callers: Callers): void {
  // A node whose certificate ran out while the server was gone must renew it before it can show its revocation list.
  const config = { duringHold: true };

  /** For nodes. A proxy asks by enrolling again. */
  app.post('/v1/identity/renewal', { config, schema: { body: identityRenewalRequest } }, async (request) => {
    const caller = await callers.identifyRenewing(request);
    const publicKey = publicKeyOfCsr(request.body.csr);
    if (keyDigest(publicKey) === caller.keyDigest) throw invalid('csr: must be for a new key');
    // Word of its last adoption may have been lost, and the key that it holds must not be displaced.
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
