import type { Invitations } from '../../adapters/invitations';
import type { ProxyPlanner } from '../../adapters/proxy-planner';
import type { Fleet } from '../../adapters/store/fleet';
import type { Operations } from '../../adapters/temporal/operations';

export interface ControlParts {
  fleet: Fleet;
  operations: Operations;
  planner: ProxyPlanner;
  invitations: Invitations;
  /** The addresses at which sites reach the gateway. */
  gateways: string[];
}
