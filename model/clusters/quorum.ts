/** Which managers have quorum, and which changes would lose it. */

import { BeachheadError } from '../errors';
import type { NodeName } from '../values/names';
import { SECOND } from '../values/quantities';
import { countOf } from '../values/text';
import { managersOf, type ClusterRecord } from './record';
import type { QuorumStatus, MemberReport, Observation, Peer, Reports } from './reports';

/**
 * A manager without a leader for this long has really lost it: one that has just joined finds it in a second or two.
 */
export const LEADER_LOST_AFTER = 10 * SECOND;

/** A manager that has quorum, with the cluster's own list of its nodes. */
export interface QuorateManager {
  name: NodeName;
  peers: Peer[];
  partial?: boolean;
  /** Its address has changed, so no node can join through it. */
  moved?: boolean;
}

export function quorumOf(peers: Peer[]): QuorumStatus {
  const spare = spareOf(peers);
  const leader = peers.find(({ vote }) => vote === 'leader');
  // A leader that is cut off still calls itself leader for some seconds, so count the reachable voters too.
  if (!leader || spare < 0) return { quorum: false, spareManagers: 0 };
  return { quorum: true, leader: leader.hostname, spareManagers: spare };
}

export function hasQuorum({ consensus }: Observation): boolean {
  return quorumOf(consensus?.peers ?? []).quorum;
}

/**
 * Chooses a manager with quorum in the current generation. Managers that a recovery left behind may have a quorum of
 * their own, under the same cluster id, so an older generation does not count.
 */
export function quorateManagerOf(
  record: ClusterRecord,
  reports: Reports,
  preferablyNot?: string,
): QuorateManager | undefined {
  const able = managersOf(record).flatMap(({ name }) => {
    const report = reports.get(name);
    if (!report?.consensus || record.id === undefined || report.held?.clusterId !== record.id) return [];
    return hasQuorum(report) && report.consensus.generation >= record.generation
      ? [{ name, ...report.consensus, moved: report.moved && true }]
      : [];
  });
  const drawbackOf = ({ name, partial, moved }: QuorateManager): number =>
    partial ? 3 : moved ? 2 : Number(name === preferablyNot);
  return able.sort((a, b) => drawbackOf(a) - drawbackOf(b))[0];
}

export function voteOf({ peers }: QuorateManager, id: string | undefined): Peer['vote'] {
  return peers.find((each) => each.id === id)?.vote;
}

/** The error to throw if removing this node's vote would lose quorum, or undefined if that is safe. */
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
 * Whether a manager that was lost in a recovery is still in the old cluster, and so must leave it. A manager that hears
 * from the survivor first steps down and becomes a voter of the new cluster by itself. Making that manager leave could
 * cost the new cluster its quorum.
 */
export function isInOldCluster(report: MemberReport, generation: number): boolean {
  if (report.held?.role !== 'manager' || report.followed >= generation) return false;
  return report.consensus !== undefined || (report.leaderlessFor ?? 0) >= LEADER_LOST_AFTER;
}

function spareOf(peers: Peer[]): number {
  const voters = peers.filter(({ vote }) => vote !== undefined);
  const reachable = voters.filter(({ vote }) => vote !== 'unreachable');
  return reachable.length - (Math.floor(voters.length / 2) + 1);
}
