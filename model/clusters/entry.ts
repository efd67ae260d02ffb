/** Decides how a node joins or leaves its cluster, and whether it may change its role. */

import { BeachheadError } from '../errors';
import type { NodeName } from '../values/names';
import { DRIVERS } from './drivers';
import { describeMove, obstacleToRejoining } from './moves';
import { objectionToRemovingVoter, quorateManagerOf, voteOf, type QuorateManager } from './quorum';
import { managersOf, type ClusterRecord, type Member, type MemberRole } from './record';
import type { MemberReport, Reports } from './reports';

export interface Candidate {
  member: Member;
  /** The incarnation of the node's identity, which changes when its host is wiped and joined again. */
  incarnation: string;
}

export type Entry =
  | { action: 'init' }
  | { action: 'join' | 'resume'; through: NodeName }
  | { action: 'wait'; reason: string }
  | { action: 'refuse'; error: BeachheadError };

/** Decides from the record, from what is on the node's disk, and from what its peers say. */
export function decideEntry(record: ClusterRecord, candidate: Candidate, reports: Reports): Entry {
  const { name, settings } = candidate.member;
  const own = reports.get(name);
  if (!own) return wait(`${name} does not answer`);
  if (isInForeignCluster(record, own) && !settings.leaveOtherCluster) {
    return reject(
      `${name} is in a cluster that Beachhead did not make (${own.held?.clusterId ?? ''}). Add --leave-other-cluster to archive that and leave` +
        (DRIVERS[record.driver].enrolsUnmanagedNodes
          ? ', or take it over with "beachhead cluster adopt".'
          : '.'),
    );
  }
  if (record.recovering) return wait(`a recovery of ${record.name} has not finished`);
  return record.id === undefined
    ? beforeInit(record, candidate, own, reports)
    : afterInit(record, candidate.member, own, reports);
}

export function isInForeignCluster(record: ClusterRecord, { held, madeFor }: MemberReport): boolean {
  return held?.clusterId !== undefined && held.clusterId !== record.id && madeFor === undefined;
}

function beforeInit(
  record: ClusterRecord,
  { member, incarnation }: Candidate,
  own: MemberReport,
  reports: Reports,
): Entry {
  const { name } = member;
  const holdsIt = (report: MemberReport | undefined): boolean =>
    report?.madeFor === record.incarnation && report.held?.role === 'manager' && report.held.id !== undefined;
  // The node has initialised the cluster but the record does not say so: the reply was lost, or the store was restored
  // from an earlier backup.
  if (holdsIt(own)) return { action: 'resume', through: name };

  const peers = managersOf(record).filter((each) => each.name !== name && each.refusal === undefined);
  const holder = peers.find((each) => holdsIt(reports.get(each.name)));
  if (holder) return wait(`${holder.name} has the cluster, and the record does not say so yet`);
  if (name !== record.initNode) return wait(`${record.initNode}, the init node, has not started the cluster`);
  if (record.founder !== undefined && record.founder !== incarnation) {
    return reject(
      `An earlier host named ${name} has used the permission to start ${record.name}, and no other node joined it. ` +
        `To begin again, run "beachhead cluster remove ${record.name}" and create it anew.`,
    );
  }
  const silent = peers.filter((each) => !reports.has(each.name)).map((each) => each.name);
  return silent.length > 0
    ? wait(`${silent.join(', ')} must answer, to show that no cluster exists`)
    : { action: 'init' };
}

function afterInit(record: ClusterRecord, member: Member, own: MemberReport, reports: Reports): Entry {
  const { name, settings } = member;
  const held = own.held?.clusterId === record.id ? own.held : undefined;
  if (member.state === 'stale' && held?.role === 'manager' && own.followed < record.generation)
    return wait(`${name} has not left the cluster of before the recovery`);

  const moved = held && own.moved;
  if (moved && obstacleToRejoining(record, member, moved, reports))
    return wait(seeStatus(record, describeMove(name, moved)));

  const manager = quorateManagerOf(record, reports, name);
  if (!manager) return wait(noQuorum(record));
  if (manager.partial) return wait(`no API server of ${record.name} answers`);
  const listed = !moved && held?.id !== undefined && isListed(record, manager, held, settings.role);
  if (!listed && manager.moved) return wait(seeStatus(record, `the address of ${manager.name} has changed`));
  if (listed && settings.advertise !== undefined && settings.advertise !== held.address)
    return reject(
      `${name} advertises ${held.address ?? 'another address'}. To change that, have it leave the cluster and join again.`,
    );

  if (!listed || settings.role === 'agent') {
    const id = listed ? held.id : member.id;
    const error = objectionToRemovingVoter(manager, name, id);
    if (error) return { action: 'refuse', error };
    if (manager.name === name) return wait(`no manager but ${name} answers`);
  }
  return { action: listed ? 'resume' : 'join', through: manager.name };
}

/** Whether the cluster still lists the node, in a way that lets it take its role without joining again. */
function isListed(
  record: ClusterRecord,
  { peers }: QuorateManager,
  held: NonNullable<MemberReport['held']>,
  role: MemberRole,
): boolean {
  const entry = peers.find(({ id }) => id === held.id);
  if (!entry || record.departed.includes(entry.id)) return false;
  return (
    DRIVERS[record.driver].changesRoleInPlace ||
    (held.role === role && (entry.vote !== undefined) === (role === 'manager'))
  );
}

/**
 * Returns the manager that should remove a member from the cluster, or undefined if no manager has quorum now. Throws
 * if the member must not be removed.
 */
export function decideExit(
  record: ClusterRecord,
  member: Member,
  reports: Reports,
  destroyed: boolean,
): NodeName | undefined {
  const { name, id, role, state } = member;
  const manager = quorateManagerOf(record, reports, name);
  if (id === undefined || role === 'agent') return manager?.name;
  if (!manager)
    throw new BeachheadError(
      'WouldLoseQuorum',
      `${name} is a manager, and ${noQuorum(record)}. Recover the cluster first, or remove it.`,
    );

  const own = reports.get(name);
  const outOfOldCluster =
    voteOf(manager, id) !== undefined || (own !== undefined && own.held?.role !== 'manager');
  if (state === 'stale' && !outOfOldCluster && !destroyed) {
    throw new BeachheadError(
      'Conflict',
      `${name} was lost in a recovery and has not left the old cluster. Off the list, it would carry on as a cluster of its own ` +
        'when it returns. If that host will never run again, add --destroyed.',
    );
  }
  const objection = objectionToRemovingVoter(manager, name, id);
  if (objection) throw objection;
  return manager.name;
}

/** A role change is made now or refused. It is never queued, because what keeps quorum now may lose it later. */
export function checkRoleChange(record: ClusterRecord, { name, id, role }: Member, reports: Reports): void {
  const manager = quorateManagerOf(record, reports, name);
  if (!manager)
    throw new BeachheadError(
      'WouldLoseQuorum',
      `The role of ${name} cannot change, because ${noQuorum(record)}.`,
    );
  const objection = role === 'manager' ? objectionToRemovingVoter(manager, name, id) : undefined;
  if (objection) throw objection;
  if (reports.has(name) && manager.peers.some((each) => each.id === id && each.ready)) return;
  throw new BeachheadError(
    'Conflict',
    `${name} is down or does not answer. Bring it back first, or take it out with "beachhead cluster leave".`,
  );
}

export function adviceOnSize(record: ClusterRecord): string[] {
  const count = managersOf(record).length;
  return count % 2 === 0
    ? [
        `${record.name} has ${count} managers, and can lose no more of them than with ${count - 1}. Aim for an odd number.`,
      ]
    : [];
}

export function noQuorum(record: ClusterRecord): string {
  return seeStatus(record, `no manager of ${record.name} that answers has quorum`);
}

function seeStatus({ name }: ClusterRecord, problem: string): string {
  return `${problem}; see "beachhead cluster status ${name}"`;
}

function wait(reason: string): Entry {
  return { action: 'wait', reason };
}

function reject(message: string): Entry {
  return { action: 'refuse', error: new BeachheadError('Rejected', message) };
}
