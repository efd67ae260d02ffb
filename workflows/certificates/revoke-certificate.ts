import { CERTIFICATE_OPERATIONS } from '../../model/certificates/operations';
import { operation } from '../lib/operation';

/** Shuts a node or a proxy out, and keeps its record. It takes no lock, so nothing can make it wait. */
export const revokeCertificate = operation(CERTIFICATE_OPERATIONS.revokeCertificate, async (request, run) => {
  const revoked = await run.onServer('Revoke its identity', (server) => server.revokeIdentity(request));
  run.concerns({ [revoked.kind]: revoked.name });
  return revoked;
});
