/** Writes the audit trail, for the HTTP API, the Temporal UI and Temporal's gRPC port. */
import { randomBytes } from 'node:crypto';
import { messageOf, STATUS_OF, type BeachheadError } from '../model/errors';
import type { AuditEntry } from '../model/fleet/audit';
import type { Services } from '../services/services';

export type AuditedAttempt = Pick<AuditEntry, 'address' | 'action' | 'request' | 'subject' | 'operation'>;

export type AuditedOutcome = Pick<AuditEntry, 'status' | 'subject' | 'operation'>;

/** Completes an attempt's entry in the audit trail. It never fails. */
export type RecordOutcome = (outcome: AuditedOutcome) => Promise<void>;

type Auditing = Pick<Services, 'fleet' | 'log'>;

export async function auditAttempt(
  { fleet, log }: Auditing,
  actor: string,
  attempt: AuditedAttempt & Pick<AuditEntry, 'status'>,
): Promise<RecordOutcome> {
  const id = randomBytes(4).toString('hex');
  const entry = { at: new Date().toISOString(), token: actor, ...attempt };
  await fleet.audit.write(id, entry);
  return (outcome) =>
    fleet.audit.write(id, { ...entry, ...outcome }).catch((error: unknown) => {
      log.warn(messageOf(error));
    });
}

export async function auditRefusal(
  services: Auditing,
  actor: string,
  attempt: AuditedAttempt,
  refusal: BeachheadError,
): Promise<void> {
  await auditAttempt(services, actor, { ...attempt, status: STATUS_OF[refusal.code] });
}
