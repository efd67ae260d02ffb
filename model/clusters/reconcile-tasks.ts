/** What a node's check-in shows to be left to do. */

import { MAX_MEMBERS } from '../limits';
import { nodeName, type NodeName } from '../values/names';
import { DRIVERS } from './drivers';
import { quorateManagerOf } from './quorum';
import { idsOf, type ClusterRecord, type Member } from './record';
import type { MemberReport, Peer } from './reports';
import { isInPlace } from './stages';

/** A workflow to start. Its id keeps a second one from starting beside it. */
export interface ReconcileTask {
  id: string;
  /** What the ids of its kind begin with, if a site could ask for any number of them. */
  family?: string;
  type: 'settleMember' | 'welcomeMember' | 'catchUpGeneration';
  input: { name: string; node: string } | { name: string; id: string };
}

export function reconcileTasksOf(
  record: ClusterRecord,
  member: Member,
  report: MemberReport,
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
  const adrift = !isInPlace(member, report);
  const settling: ReconcileTask = {
    id: `settle/${member.name}`,
    type: 'settleMember',
    input: { name: record.name, node: member.name },
  };
  return [
    ...(member.refusal === undefined && (adrift || (manager && record.departed.length > 0))
      ? [settling]
      : []),
    ...(manager && DRIVERS[record.driver].enrolsUnmanagedNodes
      ? autoEnrolmentsFor(record, manager.peers)
      : []),
  ];
}

/** Only a manager is believed, and only about the cluster that the record has. */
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

/** A service cannot run on a node that is down or drained. */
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

/** Names for a peer, the best first. It chose its host name itself, so it never gets one that is taken. */
export function namesFor(cluster: string, { hostname, id }: Peer): NodeName[] {
  return [hostname, `${cluster}-${hostname}`, `${cluster.slice(0, 30)}-${id.slice(0, 25)}`].flatMap(
    (name) => nodeName.safeParse(name).data ?? [],
  );
}
