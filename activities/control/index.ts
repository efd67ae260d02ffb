import { interimRenewals } from '../../services/certificates/interim';
import { adoptions } from '../../services/fleet/adoptions';
import { garbageCollection } from '../../services/fleet/garbage';
import { upgradePlanning } from '../../services/fleet/upgrades';
import { invitedHosts } from '../../services/nodes/invited-hosts';
import { nodeRecords } from '../../services/nodes/records';
import type { Services } from '../../services/services';
import { bootFileActivities } from './boot';
import { cacheActivities } from './caches';
import { certificateActivities } from './certificates';
import { clusterActivities } from './clusters';
import { commandActivities } from './commands';
import { deliveryActivities } from './delivery';
import { fleetFileActivities } from './fleet-file';
import { healthActivities } from './health';
import { lockActivities } from './locks';
import { proxyActivities } from './proxies';
import { rotationActivities } from './rotation';
import { serverBackupActivities } from './server-backups';

/**
 * The activities that run on the server. Each is safe to run twice. Services that need no activity context are
 * registered directly.
 */
export const controlActivities = (services: Services) =>
  ({
    ...lockActivities(services),
    ...nodeRecords(services),
    ...invitedHosts(services),
    ...commandActivities(services),
    ...deliveryActivities(services),
    ...proxyActivities(services),
    ...interimRenewals(services),
    ...adoptions(services),
    ...cacheActivities(services),
    ...bootFileActivities(services),
    ...certificateActivities(services),
    ...rotationActivities(services),
    ...clusterActivities(services),
    ...fleetFileActivities(services),
    ...upgradePlanning(services),
    ...garbageCollection(services),
    ...serverBackupActivities(services),
    ...healthActivities(services),
  }) as const;

export type ControlActivities = ReturnType<typeof controlActivities>;
