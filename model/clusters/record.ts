/** A cluster's record, and the changes that the holder of its lock makes to it. */

import { z } from 'zod';
import { randomId } from '../certificates/identity';
import { BeachheadError, invalid } from '../errors';
import { MAX_CNAMES, MAX_MEMBERS } from '../limits';
import { hostName, ipAddress } from '../values/addresses';
import { clusterName, nodeName, secretName, type NodeName } from '../values/names';
import { checkFitsDriver, clusterConfiguration, type ClusterConfiguration } from './configuration';
import { driverName, DRIVERS } from './drivers';
import { endpointOfCluster } from './kubeadm-file';

export const memberRole = z.enum(['manager', 'agent']);
export type MemberRole = z.output<typeof memberRole>;

/** An id that the driver gave to a cluster or to one of its nodes. Sites report them, and they go into URLs. */
export const driverId = z.string().regex(/^\w[\w.-]{0,252}$/, 'must be an id that the cluster gave');

export const memberSettings = z.strictObject({
  role: memberRole.optional().describe('By default, manager for the init node and agent for any other'),
  advertise: ipAddress.optional().describe('The address at which the other nodes reach it'),
  sans: z.array(hostName).max(MAX_CNAMES).optional().describe("Further names for a manager's controller"),
  certificateSecret: secretName
    .optional()
    .describe('The stored secret with a server certificate of your own, and its key'),
  drain: z.boolean().optional().describe('Give it no workloads'),
  leaveOtherCluster: z
    .boolean()
    .optional()
    .describe('Archive and leave a cluster that Beachhead did not make'),
});

export type MemberSettings = z.output<typeof memberSettings>;

const member = z.object({
  name: nodeName,
  /** Distinguishes this membership from the node's earlier ones, in this cluster or another. */
  enrolledAt: z.number(),
  /** What the operator wants. */
  settings: memberSettings.extend({ role: memberRole }),
  /**
   * The role in effect. It is `manager` whenever the node may have a vote: from just before a promotion until after a
   * demotion.
   */
  role: memberRole,
  /**
   * `pending` has changes to reconcile, and `settled` is reconciled. `stale` has not been seen to follow the cluster
   * since the last recovery.
   */
  state: z.enum(['pending', 'settled', 'stale']),
  /** Incremented whenever the member needs to be reconciled again. */
  revision: z.int(),
  id: driverId.optional(),
  /** The id that the node had before it joined again. The new id inherits that one's labels. */
  formerId: driverId.optional(),
  address: z.string().optional(),
  rootReplica: z.boolean(),
  refusal: z.string().optional(),
});

export type Member = z.output<typeof member>;

export const clusterRecord = z.object({
  format: z.literal(1),
  name: clusterName,
  incarnation: randomId,
  revision: z.int(),
  driver: driverName,
  initNode: nodeName,
  configuration: clusterConfiguration,
  /**
   * The incarnation of the node that was allowed to initialise the cluster. It is written before the node does so, so
   * that a wiped host of the same name cannot start a second cluster.
   */
  founder: randomId.optional(),
  id: driverId.optional(),
  adopted: z.boolean().optional(),
  generation: z.int(),
  /** Set during a recovery, from when the generation is raised until the survivor has committed a write. */
  recovering: z.boolean().optional(),
  members: z.array(member),
  /** Node ids that no host uses any more, and that still have to be removed from the cluster's own list. */
  departed: z.array(driverId),
});

export type ClusterRecord = z.output<typeof clusterRecord>;

export function newCluster(
  basis: Pick<ClusterRecord, 'name' | 'incarnation' | 'driver' | 'initNode' | 'configuration'>,
): ClusterRecord {
  const { name, incarnation, driver, initNode, configuration } = basis;
  return {
    format: 1,
    name,
    incarnation,
    revision: 0,
    driver,
    initNode,
    configuration,
    generation: 1,
    members: [],
    departed: [],
  };
}

/** Creating the same cluster twice is no error. */
export function isAsCreated(found: ClusterRecord, wanted: ClusterRecord): boolean {
  return (['driver', 'initNode', 'configuration'] as const).every(
    (key) => JSON.stringify(found[key]) === JSON.stringify(wanted[key]),
  );
}

export function memberOf({ members }: ClusterRecord, node: string): Member | undefined {
  return members.find(({ name }) => name === node);
}

export function requireMember(record: ClusterRecord, node: string): Member {
  const found = memberOf(record, node);
  if (found) return found;
  throw new BeachheadError(
    'NotFound',
    `${node} is not in the cluster ${record.name}. See "beachhead cluster status ${record.name}".`,
  );
}

export function managersOf({ members }: ClusterRecord): Member[] {
  return members.filter(({ role }) => role === 'manager');
}

export function namesOf(members: Member[]): NodeName[] {
  return members.map(({ name }) => name);
}

export function withMember(record: ClusterRecord, node: string, changes: Partial<Member>): ClusterRecord {
  return {
    ...record,
    members: record.members.map((each) => (each.name === node ? { ...each, ...changes } : each)),
  };
}

export function markedForReconciling(before: Member): Member {
  return {
    ...before,
    state: before.state === 'stale' ? 'stale' : 'pending',
    revision: before.revision + 1,
    refusal: undefined,
  };
}

/** Adds a node, or changes the settings that are given and keeps the rest. */
export function enrolled(
  record: ClusterRecord,
  node: NodeName,
  given: MemberSettings,
  now: number,
): ClusterRecord {
  const before = memberOf(record, node);
  const founding = node === record.initNode && record.id === undefined;
  const role = given.role ?? before?.settings.role ?? (node === record.initNode ? 'manager' : 'agent');
  if (founding && role === 'agent')
    throw invalid(`role: ${node} is the init node of ${record.name}, so it must be a manager`);
  if (role === 'agent' && (given.sans ?? given.certificateSecret) !== undefined)
    throw invalid(
      `${given.sans ? 'sans' : 'certificateSecret'}: is for managers, and ${node} is to be an agent`,
    );

  if (DRIVERS[record.driver].namesAreIds && node.includes('_'))
    throw invalid(`name: Kubernetes allows no "_" in a node's name, as ${node} has`);
  if (DRIVERS[record.driver].rootIsItsCa && (given.sans ?? given.certificateSecret) !== undefined)
    throw invalid(
      `${given.sans ? 'sans' : 'certificateSecret'}: is for Swarm's controller. For kubeadm, set apiServer.certSANs in its file`,
    );

  const changes = Object.entries(memberSettings.strip().parse(given)).filter(
    ([, value]) => (value as unknown) !== undefined,
  );
  const settings = { ...before?.settings, ...Object.fromEntries(changes), role };
  if (before)
    return withMember(record, node, {
      ...markedForReconciling(before),
      settings,
      ...(before.id === undefined && { role }),
    });
  if (record.members.length >= MAX_MEMBERS)
    throw invalid(`cluster: ${record.name} has ${MAX_MEMBERS} nodes, which is the limit`);
  const added: Member = {
    name: node,
    enrolledAt: now,
    settings,
    role,
    state: 'pending',
    revision: 0,
    rootReplica: false,
  };
  return { ...record, members: [...record.members, added] };
}

/** Records the id that a node has now. Its earlier ids become `formerId` or `departed`, to be removed later. */
export function identified(
  record: ClusterRecord,
  node: string,
  id: string,
  address: string | undefined,
): ClusterRecord {
  const before = requireMember(record, node);
  const [formerId, ...older] = [before.formerId, before.id].filter(
    (each) => each !== undefined && each !== id,
  ) as string[];
  const role = before.settings.role === 'manager' ? 'manager' : before.role;
  return {
    ...withMember(record, node, {
      id,
      formerId,
      address: ipAddress.safeParse(address).data ?? before.address,
      role,
    }),
    departed: [...record.departed, ...older].filter((each) => each !== id),
  };
}

export function withoutMember(record: ClusterRecord, gone: Member): ClusterRecord {
  return {
    ...record,
    members: record.members.filter(({ name }) => name !== gone.name),
    departed: [...record.departed, ...idsOf(gone)],
  };
}

export function idsOf({ id, formerId }: Member): string[] {
  return [id, formerId].filter((each) => each !== undefined);
}

/**
 * Refuses to change settings that the cluster itself stored when it started. Changing them in the record would have no
 * effect, and the record would then be wrong.
 */
export function checkChange(
  { driver, initNode, id, configuration: before }: ClusterRecord,
  after: ClusterConfiguration | undefined,
  newRoot: boolean,
): void {
  if (newRoot && DRIVERS[driver].rootIsItsCa)
    throw invalid(`newRoot: the root is ${driver}'s own CA, which cannot be replaced in place`);
  if (!after) return;
  checkFitsDriver(driver, initNode, after);
  const fixed = ({ addressPools, kubeadm }: ClusterConfiguration): string =>
    JSON.stringify([addressPools, kubeadm && endpointOfCluster(kubeadm)]);
  if (id !== undefined && fixed(before) !== fixed(after))
    throw invalid(
      `configuration: ${driver === 'swarm' ? 'addressPools' : 'controlPlaneEndpoint'} cannot change once the cluster has started`,
    );
}
