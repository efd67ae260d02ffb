import type { KeyAndCertificate } from '../../adapters/pki/authority';
import type { MemberRole } from '../../model/clusters/record';
import type { JoinSettings, Observation, Peer, Progress } from '../../model/clusters/reports';
import { BeachheadError } from '../../model/errors';

export interface MemberRoleChange {
  id: string;
  role: MemberRole;
  /** If absent, the node stays drained or undrained, as it is now. */
  drain?: boolean;
  /** The node's earlier id in the cluster, whose labels it inherits. */
  formerId?: string;
}

export interface Restore {
  archive: string;
  /** The address that the host takes in the cluster, in place of the one in the archive. */
  address?: string;
}

/**
 * The operations that differ between Swarm and kubeadm. They act on this host and, if it is a manager, on the cluster.
 * Every change is safe to repeat. Paths are in the worker's volume.
 */
export interface ClusterDriver {
  /** Answers within seconds, whatever state the cluster is in. */
  observe(): Promise<Observation>;
  /** Throws the reason why this host cannot be a member. */
  check(): Promise<void>;
  /** On a manager, repairs what a failed step or an older worker left behind. It is called every few seconds. */
  repair(found: Observation): Promise<void>;

  /** Creates a cluster. `root` is given to drivers that use the cluster's root CA as their own CA. */
  init(settings: JoinSettings, root: KeyAndCertificate | undefined): Promise<void>;
  /** On a manager: removes what would block another node's join, and returns the secret credentials for that join. */
  admission(joiner: Pick<JoinSettings, 'name' | 'role'>): Promise<Buffer>;
  join(admission: Buffer, settings: JoinSettings): Promise<void>;
  /** For a host that has lost the address `from`: where it would join again, if no other manager answers there. */
  unreachableJoinAddress(from: string): Promise<string | undefined>;
  /** Erases the host's state. */
  leave(): Promise<void>;

  /** Gives a node its role. Returns undefined if the node is not in contact with the cluster within a minute or so. */
  confirm(change: MemberRoleChange, signal: AbortSignal): Promise<Peer | undefined>;
  /** Takes a node's vote away, if it has one. */
  removeVoter(id: string, signal: AbortSignal): Promise<void>;
  forget(id: string): Promise<void>;

  /** Forces the latest write to disk, for drivers whose archive could otherwise lack it. It needs quorum. */
  flush?(): Promise<void>;
  archive(path: string): Promise<void>;
  /** How far the Raft log in an archive goes. Returns undefined if the archive holds no log. */
  progressOf(path: string): Promise<Progress | undefined>;
  /** Forces a new cluster with this host as its only manager. If given, `backup` first replaces the host's state. */
  force(clusterId: string, settings: JoinSettings, backup?: Restore): Promise<void>;
  /**
   * Stores the generation in the cluster itself. This proves that the cluster takes writes, and distinguishes a
   * recovered cluster from the one that it replaced.
   */
  stamp(generation: number): Promise<void>;
  rotateTokens(): Promise<void>;

  /** For drivers that use the cluster's root CA as their own: that CA's private key, as it is on this host. */
  rootKey?(): Promise<string | undefined>;
}

export function checkId(what: string, found: { clusterId?: string } | undefined, clusterId: string): void {
  if (found?.clusterId === clusterId) return;
  const whose = found?.clusterId === undefined ? 'empty' : `of the cluster ${found.clusterId}`;
  throw new BeachheadError('Corrupt', `${what} is ${whose}, and this cluster's id is ${clusterId}.`);
}
