import { revocationRequest, type RevocationResult } from '../model/certificates';
import { parseInput } from '../model/parse';
import { Runbook } from './lib/runbook';

/** Shuts a node or a proxy out, and keeps its record. It takes no lock, so nothing can make it wait. */
export async function revokeCertificate(input: unknown): Promise<RevocationResult> {
  const request = parseInput(revocationRequest, input);
  const run = new Runbook(`Revoke ${request.name}`, {});
  const revoked = await run.onServer('Revoke its identity', (server) => server.revokeIdentity(request));
  run.concerns({ [revoked.kind]: revoked.name });
  return revoked;
}
