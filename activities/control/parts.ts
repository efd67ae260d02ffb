import type { CertificateRegister } from '../../adapters/certificate-register';
import type { Invitations } from '../../adapters/invitations';
import type { Listeners } from '../../adapters/listeners';
import type { Overview } from '../../adapters/overview';
import type { ProxyPlanner } from '../../adapters/proxy-planner';
import type { ProxyRevisions } from '../../adapters/proxy-revisions';
import type { Fleet } from '../../adapters/store/fleet';
import type { Operations } from '../../adapters/temporal/operations';
import type { Webhook } from '../../adapters/webhook';

export interface ControlParts {
  fleet: Fleet;
  operations: Operations;
  planner: ProxyPlanner;
  invitations: Invitations;
  revisions: ProxyRevisions;
  register: CertificateRegister;
  overview: Overview;
  listeners: Listeners;
  webhook: Webhook | undefined;
}
