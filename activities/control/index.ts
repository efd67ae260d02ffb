import { adoptionActivities } from './adoptions';
import { bootFileActivities } from './boot-files';
import { cacheActivities } from './caches';
import { certificateActivities } from './certificates';
import { clusterActivities } from './clusters';
import { deliveryActivities } from './delivery';
import { fleetFileActivities } from './fleet-file';
import { interimActivities } from './interim-certificates';
import { lockActivities } from './locks';
import { nodeActivities } from './nodes';
import type { ControlParts } from './parts';
import { proxyActivities } from './proxies';
import { rotationActivities } from './rotation';
import { upgradeActivities } from './upgrades';

/** The steps that run on the server. Each can run twice. */
export const controlActivities = (parts: ControlParts) =>
  ({
    ...lockActivities(parts),
    ...nodeActivities(parts),
    ...deliveryActivities(parts),
    ...proxyActivities(parts),
    ...interimActivities(parts),
    ...adoptionActivities(parts),
    ...cacheActivities(parts),
    ...bootFileActivities(parts),
    ...certificateActivities(parts),
    ...rotationActivities(parts),
    ...clusterActivities(parts),
    ...fleetFileActivities(parts),
    ...upgradeActivities(parts),
  }) as const;

export type ControlActivities = ReturnType<typeof controlActivities>;
