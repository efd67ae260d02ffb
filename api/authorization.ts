/** Authentication, authorisation and auditing, shared by the HTTP API, the Temporal UI and Temporal's gRPC port. */
import { randomBytes } from 'node:crypto';
import { sha256 } from '../adapters/pki/digest';
import type { Fleet } from '../adapters/store/fleet';
import { BeachheadError, messageOf, STATUS_OF } from '../model/errors';
import {
  isAudited,
  refusalOf,
  type AuditEntry,
  type Permission,
  type TokenView,
} from '../model/fleet/access';
import type { Services } from '../services/services';

export type Attempt = Permission &
  Pick<AuditEntry, 'address' | 'action' | 'request' | 'subject' | 'operation'>;

/** Completes an attempt's entry in the audit trail. It never fails. */
export type RecordOutcome = (outcome: Pick<AuditEntry, 'status' | 'subject' | 'operation'>) => Promise<void>;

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
  { fleet, log }: Pick<Services, 'fleet' | 'log'>,
  token: TokenView,
  { effect, publishes, ...attempt }: Attempt,
): Promise<RecordOutcome> {
  const refusal = refusalOf(token, { effect, publishes });
  if (!refusal && !isAudited(effect)) return () => Promise.resolve();

  const id = randomBytes(4).toString('hex');
  const entry = { at: new Date().toISOString(), token: token.name, ...attempt };
  await fleet.audit.write(id, { ...entry, status: refusal && STATUS_OF[refusal.code] });
  if (refusal) throw refusal;
  return (outcome) =>
    fleet.audit.write(id, { ...entry, ...outcome }).catch((error: unknown) => {
      log.warn(messageOf(error));
    });
}
