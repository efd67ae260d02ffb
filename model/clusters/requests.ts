/** The inputs of the cluster workflows. */

import { z } from 'zod';
import { MAX_MEMBERS } from '../limits';
import { clusterName, nodeName } from '../values/names';
import { backupId } from './backups';
import { clusterConfiguration } from './configuration';
import { driverName } from './drivers';
import { kubernetesVersion } from './kubeadm-file';
import { driverId, memberSettings } from './record';

export const clusterRequest = z.strictObject({ name: clusterName });

export const creationRequest = clusterRequest.extend({
  driver: driverName,
  initNode: nodeName.describe('The one node that may start the cluster, once'),
  configuration: clusterConfiguration.prefault({}),
});

export const adoptionRequest = clusterRequest.extend({
  node: nodeName
    .optional()
    .describe('A manager of the swarm that has joined the fleet; by default, the init node'),
  configuration: clusterConfiguration.optional(),
});

export type AdoptionRequest = z.output<typeof adoptionRequest>;

export const clusterChange = clusterRequest.extend({
  configuration: clusterConfiguration.optional().describe('Replaces the whole configuration'),
  newRoot: z.boolean().default(false).describe('Replace the root CA, which ends all credentials'),
});

export const clusterRemoval = clusterRequest.extend({
  destroy: z.boolean().default(false).describe('Also have every node archive its state and leave'),
});

export const memberRequest = clusterRequest.extend({ node: nodeName });

export const memberChange = memberRequest.extend(memberSettings.shape);

export const destroyed = z
  .boolean()
  .default(false)
  .describe('The host of this lost manager will never run again');

export const memberRemoval = memberRequest.extend({ destroyed });

export const autoEnrolmentRequest = clusterRequest.extend({ id: driverId });

export const recoveryRequest = clusterRequest.extend({
  lost: z.array(nodeName).max(MAX_MEMBERS).default([]).describe('The managers that cannot be reached'),
  fromBackup: backupId.optional().describe('The backup to restore, when no manager survives'),
  dryRun: z.boolean().default(false).describe('Give the plan, and change nothing'),
  yes: z.boolean().default(false).describe('Do not wait for approval'),
});

export const upgradeRequest = clusterRequest.extend({
  version: kubernetesVersion.describe('The Kubernetes version to go to'),
});
