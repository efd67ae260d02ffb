/** Decides which reconcile tasks to start when a node checks in. */

import { MAX_MEMBERS } from '../limits';
import { nodeName, type NodeName } from '../values/names';
import { DRIVERS } from './drivers';
import { viewOfMove } from './moves';
import { quorateManagerOf } from './quorum';
import { idsOf, type ClusterRecord, type Member } from './record';
import type { MemberReport, Peer, Reports } from './reports';
import { isInPlace } from './stages';

/**
 * A workflow to start. Its fixed id prevents a duplicate from running at the same time. In the stored types and ids,
 * "settle" means to reconcile a member, and "welcome" to auto-enrol an unmanaged node.
 */
export interface ReconcileTask {
  id: string;
  /** The common prefix of such tasks' ids, set if a site could cause any number of them, so that they can be capped. */
  family?: string;
  type: 'settleMember' | 'welcomeMember' | 'catchUpGeneration';
  input: { name: string; node: string } | { name: string; id: string };
}

/** `others` are the other members' reports, which are needed only for a member that has moved. */
export function reconcileTasksOf(
  record: ClusterRecord,
  member: Member,
  report: MemberReport,
  others: Reports = new Map(),
): ReconcileTask[] {
  if (overtakenBy(record, member, report))
    return [
      {
        id: `generation/${record.name}`,
        type: 'catchUpGeneration',
        input: { name: record.name, node: member.name },
      },
    ];
  if (record.recovering) return [];
  const manager = quorateManagerOf(record, new Map([[member.name, report]]));
  const moved = viewOfMove(record, member, new Map([...others, [member.name, report]]));
  const due = moved
    ? moved.rejoins && report.moved?.lasting
    : !isInPlace(member, report) || (manager && record.departed.length > 0);
  const reconcileMember: ReconcileTask = {
    id: `settle/${member.name}`,
    type: 'settleMember',
    input: { name: record.name, node: member.name },
  };
  return [
    ...(member.refusal === undefined && due ? [reconcileMember] : []),
    ...(manager && DRIVERS[record.driver].enrolsUnmanagedNodes
      ? autoEnrolmentsFor(record, manager.peers)
      : []),
  ];
}

/**
 * Detects a recovery that the record does not know of: a manager reports a newer generation. Only a manager is
 * believed, and only if it reports the cluster id that is on record.
 */
export function overtakenBy(
  record: ClusterRecord,
  { role }: Member,
  report: MemberReport | undefined,
): { generation: number; id: string } | undefined {
  const { held: { id, clusterId } = {}, followed: generation = 0 } = report ?? {};
  const ahead = role === 'manager' && clusterId === record.id && generation > record.generation;
  return ahead && id !== undefined ? { generation, id } : undefined;
}

/** The nodes of the cluster's own list that are not in its record. */
export function unmanagedAmong(record: ClusterRecord, peers: Peer[]): Peer[] {
  const known = new Set([...record.members.flatMap(idsOf), ...record.departed]);
  return peers.filter(({ id }) => !known.has(id));
}

/** Auto-enrolment runs a Swarm service on the node, which is impossible while the node is down or drained. */
export function canAutoEnrol({ ready, drained }: Peer): boolean {
  return ready && !drained;
}

export function autoEnrolmentsFor(record: ClusterRecord, peers: Peer[]): ReconcileTask[] {
  const family = `welcome/${record.name}/`;
  return unmanagedAmong(record, peers)
    .filter(canAutoEnrol)
    .slice(0, MAX_MEMBERS - record.members.length)
    .map(({ id }) => ({ id: family + id, family, type: 'welcomeMember', input: { name: record.name, id } }));
}

/**
 * Candidate node names for an unmanaged node, the best first. The host chose its own host name, so the caller must skip
 * names that are taken, or the host could take over another node's.
 */
export function namesFor(cluster: string, { hostname, id }: Peer): NodeName[] {
  return [hostname, `${cluster}-${hostname}`, `${cluster.slice(0, 30)}-${id.slice(0, 25)}`].flatMap(
    (name) => nodeName.safeParse(name).data ?? [],
  );
}
