/** Authentication and authorisation, shared by the HTTP API, Uyuni's API, the Temporal UI and Temporal's gRPC port. */
import { sha256 } from '../adapters/pki/digest';
import type { Fleet } from '../adapters/store/fleet';
import { BeachheadError } from '../model/errors';
import type { Caller, TokenView } from '../model/fleet/access';
import { isAudited, refusalOf } from '../model/fleet/permissions';
import type { Services } from '../services/services';
import { auditAttempt, auditRefusal, type AuditedAttempt, type RecordOutcome } from './auditing';

export interface Attempt extends AuditedAttempt {
  /** Its key in the table of permissions. */
  route: string;
  /** The trail already has an entry for the same call. */
  isRepeat?: boolean;
}

export function bearerDigest(authorization: string | undefined): string | undefined {
  const [, token] = /^Bearer +(\S+)$/i.exec(authorization ?? '') ?? [];
  return token && sha256(token);
}

export async function requireToken(fleet: Fleet, digest: string | undefined): Promise<TokenView> {
  const token = digest === undefined ? undefined : await fleet.apiTokens.find(digest);
  if (token) return token;
  throw new BeachheadError(
    'Unauthorized',
    'The API token is missing or wrong, or it has expired or been revoked. Sign in with "beachhead login URL". ' +
      'The server keeps a token in the file "api-token" of its data directory.',
  );
}

/**
 * Throws unless the table of permissions allows the attempt. The audit entry is written first, so nothing is changed
 * or revealed without one.
 */
export async function authorize(
  services: Pick<Services, 'fleet' | 'log'>,
  caller: Caller,
  { route, isRepeat = false, ...attempt }: Attempt,
): Promise<RecordOutcome> {
  const refusal = refusalOf(caller, route);
  if (refusal) {
    await auditRefusal(services, caller.name, attempt, refusal);
    throw refusal;
  }
  return isAudited(route) && !isRepeat
    ? auditAttempt(services, caller.name, attempt)
    : () => Promise.resolve();
}
