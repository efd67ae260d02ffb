/** Who has quorum, and what would lose it. */

import { BeachheadError } from '../errors';
import type { NodeName } from '../values/names';
import { SECOND } from '../values/quantities';
import { countOf } from '../values/text';
import { managersOf, type ClusterRecord } from './record';
import type { Health, MemberReport, Observation, Peer, Reports } from './reports';

/** A manager that was just let in hears of its leader within a second or two. */
const SURELY_LEADERLESS = 10 * SECOND;

/** A manager that speaks for the cluster, with the cluster's own list of its nodes. */
export interface QuorateManager {
  name: NodeName;
  peers: Peer[];
  partial?: boolean;
}

export function healthOf(peers: Peer[]): Health {
  const spare = spareOf(peers);
  const leader = peers.find(({ vote }) => vote === 'leader');
  // A leader that is cut off goes on answering for some seconds, so having one proves nothing.
  if (!leader || spare < 0) return { quorum: false, spareManagers: 0 };
  return { quorum: true, leader: leader.hostname, spareManagers: spare };
}

export function hasQuorum({ consensus }: Observation): boolean {
  return healthOf(consensus?.peers ?? []).quorum;
}

/** Managers that a recovery left behind may have a quorum too, under the same id and an older generation. */
export function quorateManagerOf(
  record: ClusterRecord,
  reports: Reports,
  preferablyNot?: string,
): QuorateManager | undefined {
  const able = managersOf(record).flatMap(({ name }) => {
    const report = reports.get(name);
    if (!report?.consensus || record.id === undefined || report.held?.clusterId !== record.id) return [];
    return hasQuorum(report) && report.consensus.generation >= record.generation
      ? [{ name, ...report.consensus }]
      : [];
  });
  const drawbackOf = ({ name, partial }: QuorateManager): number =>
    partial ? 2 : Number(name === preferablyNot);
  return able.sort((a, b) => drawbackOf(a) - drawbackOf(b))[0];
}

export function voteOf({ peers }: QuorateManager, id: string | undefined): Peer['vote'] {
  return peers.find((each) => each.id === id)?.vote;
}

/** Why a node's vote cannot be taken away, if it cannot. */
export function objectionToRemovingVoter(
  manager: QuorateManager,
  node: string,
  id: string | undefined,
): BeachheadError | undefined {
  const rest = manager.peers.filter((each) => each.vote !== undefined && each.id !== id);
  if (voteOf(manager, id) === undefined || spareOf(rest) >= 0) return undefined;
  const absent = rest.filter(({ vote }) => vote === 'unreachable').map(({ hostname }) => hostname);
  return new BeachheadError(
    'WouldLoseQuorum',
    rest.length === 0
      ? `${node} is the last manager. Promote another node first, or remove the cluster.`
      : `Without ${node}, ${rest.length - absent.length} of ${countOf(rest.length, 'manager')} would be reachable, which is no quorum. ` +
          `Bring back or remove ${absent.join(', ')} first.`,
  );
}

/**
 * Whether a manager that a recovery went ahead without is still in the old cluster, and so must leave. One that hears
 * from the survivor first steps down and takes a seat in the new cluster by itself, and its leaving could cost quorum.
 */
export function isInOldCluster(report: MemberReport, generation: number): boolean {
  if (report.held?.role !== 'manager' || report.followed >= generation) return false;
  return report.consensus !== undefined || (report.leaderlessFor ?? 0) >= SURELY_LEADERLESS;
}

function spareOf(peers: Peer[]): number {
  const voters = peers.filter(({ vote }) => vote !== undefined);
  const reachable = voters.filter(({ vote }) => vote !== 'unreachable');
  return reachable.length - (Math.floor(voters.length / 2) + 1);
}
