/** Authentication and authorisation, shared by the HTTP API, the Temporal UI and Temporal's gRPC port. */
import { sha256 } from '../adapters/pki/digest';
import type { Fleet } from '../adapters/store/fleet';
import { BeachheadError } from '../model/errors';
import { isAudited, refusalOf, type Permission, type TokenView } from '../model/fleet/access';
import type { Services } from '../services/services';
import { auditAttempt, auditRefusal, type AuditedAttempt, type RecordOutcome } from './auditing';

export type Attempt = Permission & AuditedAttempt;

export function bearerDigest(authorization: string | undefined): string | undefined {
  const [, token] = /^Bearer +(\S+)$/i.exec(authorization ?? '') ?? [];
  return token && sha256(token);
}

export async function requireToken(fleet: Fleet, digest: string | undefined): Promise<TokenView> {
  const token = digest === undefined ? undefined : await fleet.apiTokens.find(digest);
  if (token) return token;
  throw new BeachheadError(
    'Unauthorized',
    `The API token is missing or wrong. The server keeps one in the file "api-token" of its data directory.`,
  );
}

/**
 * Throws unless the token's role allows the attempt. The audit entry is written first, so nothing is changed or
 * revealed without one.
 */
export async function authorize(
  services: Pick<Services, 'fleet' | 'log'>,
  token: TokenView,
  { effect, publishes, ...attempt }: Attempt,
): Promise<RecordOutcome> {
  const refusal = refusalOf(token, { effect, publishes });
  if (refusal) {
    await auditRefusal(services, token.name, attempt, refusal);
    throw refusal;
  }
  return isAudited(effect) ? auditAttempt(services, token.name, attempt) : () => Promise.resolve();
}
