import { CERTIFICATE_OPERATIONS } from '../../model/certificates/operations';
import { operation } from '../lib/operation';

/** Revokes a node or a proxy, and keeps its record. It takes no lock, so no other operation can delay it. */
export const revokeCertificate = operation(CERTIFICATE_OPERATIONS.revokeCertificate, async (request, run) => {
  const revoked = await run.onServer('Revoke its identity', (server) => server.revokeIdentity(request));
  run.concerns({ [revoked.kind]: revoked.name });
  return revoked;
});
