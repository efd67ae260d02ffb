import type { Fleet } from '../adapters/store/fleet';
import type { Log } from '../adapters/system/log';
import type { PendingInputs } from '../adapters/temporal/inputs';
import type { Operations } from '../adapters/temporal/operations';
import type { Listeners } from './certificates/listeners';
import type { CertificateRegister } from './certificates/register';
import type { Webhook } from './certificates/webhook';
import type { DamageFinder } from './fleet/damage';
import type { Overview } from './fleet/overview';
import type { ScheduledBackups } from './fleet/scheduled-backups';
import type { Uplinks } from './fleet/uplinks';
import type { HealthWatcher } from './health/watcher';
import type { Tunnels } from './nodes/access/tunnels';
import type { JoinTokens } from './nodes/join-tokens';
import type { ProxyPlanner } from './proxies/planner';
import type { ProxyRevisions } from './proxies/revisions';
import type { KnownSites } from './sites/known-sites';
import type { Presence } from './sites/presence';

/** The server's logic, which the API, the gateway and the control activities share. */
export interface Services {
  fleet: Fleet;
  operations: Operations;
  pendingInputs: PendingInputs;
  planner: ProxyPlanner;
  joinTokens: JoinTokens;
  revisions: ProxyRevisions;
  register: CertificateRegister;
  overview: Overview;
  uplinks: Uplinks;
  presence: Presence;
  knownSites: KnownSites;
  tunnels: Tunnels;
  backups: ScheduledBackups;
  damage: DamageFinder;
  listeners: Listeners;
  watcher: HealthWatcher;
  webhook: Webhook | undefined;
  log: Log;
}
