/** Writes the audit trail, for the HTTP API, the Temporal UI and Temporal's gRPC port. */
import { randomBytes } from 'node:crypto';
import { messageOf, STATUS_OF, type BeachheadError } from '../model/errors';
import type { AuditEntry } from '../model/fleet/audit';
import type { Services } from '../services/services';

export type AuditedAttempt = Pick<AuditEntry, 'address' | 'action' | 'request' | 'subject' | 'operation'>;

export type AuditedOutcome = Pick<AuditEntry, 'status' | 'subject' | 'sites' | 'changes' | 'operation'>;

/** Completes an attempt's entry in the audit trail. It never fails. */
export type RecordOutcome = (outcome: AuditedOutcome) => Promise<void>;

type Auditing = Pick<Services, 'fleet' | 'log'>;

export async function auditAttempt(
  { fleet, log }: Auditing,
  actor: string,
  attempt: AuditedAttempt,
): Promise<RecordOutcome> {
  const [id, entry] = newEntry(actor, attempt);
  await fleet.audit.begin(id, entry);
  return (outcome) =>
    fleet.audit.complete(id, { ...entry, ...outcome }).catch((error: unknown) => {
      log.warn(messageOf(error));
    });
}

export function auditRefusal(
  { fleet }: Auditing,
  actor: string,
  attempt: AuditedAttempt,
  refusal: BeachheadError,
): Promise<void> {
  const [id, entry] = newEntry(actor, attempt);
  return fleet.audit.write(id, { ...entry, status: STATUS_OF[refusal.code] });
}

function newEntry(actor: string, attempt: AuditedAttempt): [id: string, AuditEntry] {
  return [randomBytes(4).toString('hex'), { at: new Date().toISOString(), token: actor, ...attempt }];
}
