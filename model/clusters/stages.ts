/** The changes to a member's record at each stage of joining its cluster. */

import { BeachheadError } from '../errors';
import { ipAddress } from '../values/addresses';
import { DRIVERS } from './drivers';
import { identified, idsOf, requireMember, withMember, type ClusterRecord, type Member } from './record';
import type { JoinSettings, MemberReport, Observation, Peer } from './reports';

export function joinSettingsOf(record: ClusterRecord, name: string): JoinSettings {
  const { advertise, drain, role } = requireMember(record, name).settings;
  const { managers, addressPools, kubeadm } = record.configuration;
  return {
    name,
    role,
    advertise,
    drain: drain ?? (role === 'manager' ? managers.drain : undefined),
    addressPools,
    kubeadm,
  };
}

export function isInPlace({ state, id }: Member, report: MemberReport | undefined): boolean {
  return state === 'settled' && report?.held?.id === id;
}

/**
 * Records the id that a node reports, unless another member has that id. The first node to report also sets the
 * cluster's id, which never changes afterwards.
 */
export function claimed(record: ClusterRecord, node: string, held: Observation['held']): ClusterRecord {
  const { id, clusterId, address } = held ?? {};
  if (id === undefined || clusterId === undefined || clusterId !== (record.id ?? clusterId))
    throw new BeachheadError('Unavailable', `${node} is not in ${record.name} yet`);
  if (DRIVERS[record.driver].namesAreIds && id !== node)
    throw new BeachheadError(
      'Rejected',
      `${node} is in ${record.name} as ${id}. Run "kubeadm reset" on it, and try again.`,
    );
  const twin = record.members.find((each) => each.name !== node && idsOf(each).includes(id));
  if (twin)
    throw new BeachheadError(
      'Rejected',
      `${node} has the id of ${twin.name}. If it is the same host, remove ${twin.name} first.`,
    );
  return identified({ ...record, id: clusterId }, node, id, address);
}

/**
 * Records that the cluster lists the node in its wanted role. For a manager, the address that the cluster lists
 * replaces the recorded one.
 */
export function withConfirmedRole(record: ClusterRecord, node: string, listed: Peer): ClusterRecord {
  const before = requireMember(record, node);
  const { role } = before.settings;
  const listedAt = ipAddress.safeParse(listed.address).data;
  return {
    ...withMember(record, node, {
      role,
      state: before.state === 'stale' || before.formerId !== undefined ? 'pending' : before.state,
      address: role === 'manager' ? (listedAt ?? before.address) : (before.address ?? listedAt),
      formerId: undefined,
      rootReplica: before.rootReplica && role === 'manager' && before.formerId === undefined,
    }),
    departed: [...record.departed, ...(before.formerId === undefined ? [] : [before.formerId])],
  };
}

/**
 * Marks a member as reconciled. It clears `leaveOtherCluster`, because that permission was for the cluster that the
 * host was in at the time, and not for any later one.
 */
export function markedReconciled(record: ClusterRecord, node: string, rootReplica: boolean): ClusterRecord {
  const settings = { ...requireMember(record, node).settings, leaveOtherCluster: undefined };
  return withMember(record, node, { state: 'settled', refusal: undefined, rootReplica, settings });
}

/** Records a refusal. A refused role change is dropped, or it could happen unexpectedly at some later time. */
export function refused(record: ClusterRecord, node: string, refusal: string): ClusterRecord {
  const { settings, role, id, state } = requireMember(record, node);
  return withMember(record, node, {
    refusal,
    state: state === 'settled' ? 'pending' : state,
    settings: id === undefined ? settings : { ...settings, role },
  });
}
