import type { KeyAndCertificate } from '../../adapters/pki/authority';
import type { MemberRole } from '../../model/clusters/record';
import type { JoinSettings, Observation, Peer, Progress } from '../../model/clusters/reports';
import { BeachheadError } from '../../model/errors';

export interface MemberRoleChange {
  id: string;
  role: MemberRole;
  /** If absent, the node stays as it is. */
  drain?: boolean;
  /** The node inherits this one's labels. */
  formerId?: string;
}

/**
 * What differs between kinds of cluster. It acts on this host, and on the cluster through this host if that is a
 * manager. Every change can be made twice. Paths are in the worker's volume.
 */
export interface ClusterDriver {
  /** Answers within seconds, whatever state the cluster is in. */
  observe(): Promise<Observation>;
  /** Throws the reason why this host cannot be a member. */
  check(): Promise<void>;
  /** On a manager, mends what a failed step or an older worker left wrong. It is called every few seconds. */
  repair(found: Observation): Promise<void>;

  /** `root` is there for a driver whose CA it is. */
  init(arrival: JoinSettings, root: KeyAndCertificate | undefined): Promise<void>;
  /** Clears the way for another node, and gives what that needs to join. It is secret. */
  admission(guest: Pick<JoinSettings, 'name' | 'role'>): Promise<Buffer>;
  join(admission: Buffer, arrival: JoinSettings): Promise<void>;
  /** Erases the host's state. */
  leave(): Promise<void>;

  /** Gives a node its role. Gives nothing if the node does not follow the cluster within a minute or so. */
  confirm(seat: MemberRoleChange, signal: AbortSignal): Promise<Peer | undefined>;
  /** Takes a node's vote away, if it has one. */
  removeVoter(id: string, signal: AbortSignal): Promise<void>;
  forget(id: string): Promise<void>;

  /** For a driver whose archive could lack the latest write without it. It needs quorum. */
  flush?(): Promise<void>;
  archive(path: string): Promise<void>;
  /** Gives nothing for an archive that holds no log. */
  progressOf(path: string): Promise<Progress | undefined>;
  /** Makes this manager the only one. With an archive, that takes the place of its state first. */
  force(clusterId: string, arrival: JoinSettings, archive?: string): Promise<void>;
  /** Stores the generation in the cluster itself. That proves a write, and tells this cluster from the old one. */
  stamp(generation: number): Promise<void>;
  rotateTokens(): Promise<void>;

  /** For a driver whose CA the root is: its key, as it is on the host. */
  rootKey?(): Promise<string | undefined>;
}

export function checkId(what: string, found: { clusterId?: string } | undefined, clusterId: string): void {
  if (found?.clusterId === clusterId) return;
  const whose = found?.clusterId === undefined ? 'empty' : `of the cluster ${found.clusterId}`;
  throw new BeachheadError('Corrupt', `${what} is ${whose}, and this cluster's id is ${clusterId}.`);
}
