import type { CertificateRegister } from '../adapters/certificate-register';
import type { Invitations } from '../adapters/invitations';
import type { Log } from '../adapters/log';
import type { Overview } from '../adapters/overview';
import type { ProxyPlanner } from '../adapters/proxy-planner';
import type { ProxyRevisions } from '../adapters/proxy-revisions';
import type { Fleet } from '../adapters/store/fleet';
import type { Operations } from '../adapters/temporal/operations';

/** What the operator's API and the gateway are both built from. */
export interface ApiParts {
  fleet: Fleet;
  operations: Operations;
  invitations: Invitations;
  planner: ProxyPlanner;
  revisions: ProxyRevisions;
  register: CertificateRegister;
  overview: Overview;
  log: Log;
}
