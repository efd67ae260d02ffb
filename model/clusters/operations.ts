import { z } from 'zod';
import { entry, warnings, type Subjects } from '../operations/entry';
import { hostReport } from '../sites/engine';
import { memberRole } from './record';
import { recoveryPlan } from './recovery';
import {
  adoptionRequest,
  autoEnrolmentRequest,
  clusterChange,
  clusterRemoval,
  clusterRequest,
  creationRequest,
  memberChange,
  memberRemoval,
  memberRequest,
  recoveryRequest,
  upgradeRequest,
} from './requests';
import { backupView } from './views';

const clusterResult = z.object({ name: z.string(), warnings });
const memberResult = clusterResult.extend({ node: z.string(), role: memberRole.optional() });

const ofCluster = ({ name }: { name: string }): Subjects => ({ cluster: name });
const ofMember = ({ name, node }: { name: string; node?: string }): Subjects => ({ cluster: name, node });

export const CLUSTER_OPERATIONS = {
  createCluster: entry({
    description: 'Create a cluster',
    input: creationRequest,
    result: clusterResult.extend({ initNode: z.string() }),
    summary: ({ name }) => `Create ${name}`,
    subject: ofCluster,
    route: 'POST /clusters',
    command: 'cluster create',
  }),
  adoptCluster: entry({
    description: 'Take over a swarm that exists',
    input: adoptionRequest,
    result: clusterResult.extend({
      id: z.string(),
      joining: z.array(z.string()),
      image: z.string().optional(),
    }),
    summary: ({ name }) => `Adopt ${name}`,
    subject: ofMember,
    route: 'POST /clusters/:name/adoption',
    command: 'cluster adopt',
  }),
  updateCluster: entry({
    description: "Change a cluster's configuration or its root",
    input: clusterChange,
    result: clusterResult,
    summary: ({ name }) => `Change ${name}`,
    subject: ofCluster,
    route: 'PATCH /clusters/:name',
    command: 'cluster set',
  }),
  setMember: entry({
    description: 'Put a node in a cluster, or change its settings there',
    input: memberChange,
    result: memberResult,
    summary: ({ name, node }) => `Set ${node} in ${name}`,
    subject: ofMember,
    route: 'PUT /clusters/:name/members/:node',
    command: 'cluster join',
  }),
  removeMember: entry({
    description: 'Take a node out of a cluster',
    input: memberRemoval,
    result: memberResult,
    summary: ({ name, node }) => `Take ${node} out of ${name}`,
    subject: ofMember,
    route: 'DELETE /clusters/:name/members/:node',
    command: 'cluster leave',
  }),
  removeCluster: entry({
    description: 'Forget a cluster',
    input: clusterRemoval,
    result: clusterResult.extend({ state: z.literal('removed') }),
    summary: ({ name }) => `Remove ${name}`,
    subject: ofCluster,
    route: 'DELETE /clusters/:name',
    command: 'cluster remove',
  }),
  upgradeCluster: entry({
    description: 'Upgrade Kubernetes in place',
    input: upgradeRequest,
    result: clusterResult.extend({ version: z.string() }),
    summary: ({ name, version }) => `Upgrade ${name} to ${version}`,
    subject: ofCluster,
    route: 'POST /clusters/:name/upgrade',
    command: 'cluster upgrade',
  }),
  backUpCluster: entry({
    description: 'Back a cluster up',
    input: clusterRequest,
    result: clusterResult.extend(backupView.shape),
    summary: ({ name }) => `Back up ${name}`,
    subject: ofCluster,
    route: 'POST /clusters/:name/backups',
    command: 'cluster backup',
  }),
  forceRecovery: entry({
    description: 'Recover a cluster that has lost quorum',
    input: recoveryRequest,
    result: clusterResult.extend({
      state: z.enum(['planned', 'recovered']),
      generation: z.int(),
      plan: recoveryPlan,
    }),
    summary: ({ name }) => `Recover ${name}`,
    subject: ofCluster,
    route: 'POST /clusters/:name/recovery',
    command: 'cluster recover',
  }),
  inspectCluster: entry({
    description: "Ask a cluster's nodes how it is",
    input: clusterRequest,
    result: z.array(z.tuple([z.string(), hostReport])),
    summary: ({ name }) => `Inspect ${name}`,
    subject: ofCluster,
    command: 'cluster status',
    unlisted: true,
  }),
  settleMember: entry({
    description: "Bring a node to what its cluster's record says",
    input: memberRequest,
    result: memberResult,
    summary: ({ name, node }) => `Bring ${node} up to date in ${name}`,
    subject: ofMember,
  }),
  welcomeMember: entry({
    description: 'Make a node of a host that was joined to a swarm by hand',
    input: autoEnrolmentRequest,
    result: memberResult.optional(),
    summary: ({ name, id }) => `Enrol ${id} in ${name}`,
    subject: ofCluster,
  }),
  catchUpGeneration: entry({
    description: 'Record a recovery that a restored store does not know of',
    input: memberRequest,
    result: clusterResult,
    summary: ({ name }) => `Learn the generation of ${name}`,
    subject: ofMember,
  }),
};
