/** What the server and a node say to each other about the node's cluster. Fields are only ever added. */

import { z } from 'zod';
import { randomId, sha256Hex } from '../certificates/identity';
import { blobReference } from '../fleet/images';
import { MAX_MEMBERS } from '../limits';
import { ipAddress } from '../values/addresses';
import { clusterName, nodeName } from '../values/names';
import { declaredContainer } from './configuration';
import { driverName } from './drivers';
import type { KubeadmDocument } from './kubeadm-file';
import { driverId, memberRole, requireMember, type ClusterRecord, type MemberRole } from './record';

const shortText = z.string().max(300);

const timestamp = z.number().min(0).max(1e15);

/** A node in the cluster's own list. */
export const peer = z.object({
  id: driverId,
  hostname: shortText,
  address: shortText,
  role: memberRole,
  /** Absent unless it has a vote. */
  vote: z.enum(['leader', 'reachable', 'unreachable']).optional(),
  ready: z.boolean(),
  drained: z.boolean(),
});

export type Peer = z.output<typeof peer>;

/** What a driver finds on its host. */
const observation = z.object({
  /**
   * The cluster state on the host. Absent if the host is in no cluster. The ids are absent if a join was interrupted
   * before it got any.
   */
  held: z
    .object({
      clusterId: driverId.optional(),
      id: driverId.optional(),
      role: memberRole,
      address: shortText.optional(),
    })
    .optional(),
  /** The cluster as this manager sees it through its leader. `generation` is read from the cluster's own store. */
  consensus: z
    .object({
      generation: z.int(),
      peers: z.array(peer).max(2 * MAX_MEMBERS),
      /** Swarm's autolock is on: the state is encrypted with a key that only the operator has. */
      locked: z.boolean().optional(),
      /** `peers` lists only the voters, because this manager's API server is down. */
      partial: z.boolean().optional(),
    })
    .optional(),
  trouble: z.string().max(1000).optional(),
  /** The parts that run beside the engine, such as the kubelet. */
  components: z
    .array(z.object({ name: shortText, healthy: z.boolean(), version: shortText.optional() }))
    .max(10)
    .optional(),
  /** The first to expire of the certificates that the driver does not renew by itself. */
  certificate: z
    .object({
      fingerprint: sha256Hex,
      serial: shortText,
      subject: shortText,
      issuer: shortText,
      notBefore: timestamp,
      notAfter: timestamp,
    })
    .optional(),
});

export type Observation = z.output<typeof observation>;

/** The host no longer has the address by which its cluster knows it. */
const move = z.object({
  from: ipAddress,
  /** The address that it has instead, if any. */
  to: ipAddress.optional(),
  /** It has had `to` for long enough that this is no link which went down for a moment. */
  lasting: z.boolean().optional(),
  /** Where it would join again, if it cannot do so there. */
  unreachable: shortText.optional(),
});

export type Move = z.output<typeof move>;

export const memberReport = observation.extend({
  moved: move.optional(),
  /** If Beachhead made the cluster state on this host, the incarnation of the cluster that it was made for. */
  madeFor: randomId.optional(),
  /** The newest generation that the host is known to have been part of. */
  followed: z.int(),
  /** How long a manager has been without quorum, in milliseconds. */
  leaderlessFor: z.number().optional(),
});

export type MemberReport = z.output<typeof memberReport>;

/** By node name. A node that did not answer has no entry. */
export type Reports = ReadonlyMap<string, MemberReport>;

/** How far a manager's log goes: the last entry that it knows to be committed, and the last that it has. */
const progress = z.object({ commit: z.number(), term: z.number(), index: z.number() });
export type Progress = z.output<typeof progress>;

/** A file among a host's archives. */
const hostArchive = blobReference.extend({ name: z.string().regex(/^\w[\w.-]{0,200}$/) });
export type HostArchive = z.output<typeof hostArchive>;

export const examination = memberReport.extend({
  progress: progress.optional(),
  /**
   * The archive, which is still on the host and has to be uploaded. A worker of release 1 leaves this out, and uploads
   * the archive to the slot before it answers.
   */
  archive: hostArchive.optional(),
  addresses: z.array(shortText).max(200),
  /** The address of the host's default route. */
  defaultAddress: ipAddress.optional(),
  /** The addresses that the cluster's endpoint resolves to on that host. */
  endpointAddresses: z.array(shortText).max(200).optional(),
});
export type Examination = z.output<typeof examination>;

/** The settings with which a node joins its cluster. Activity inputs carry them in the field `arrival`. */
export interface JoinSettings {
  name: string;
  role: MemberRole;
  /** If absent, the driver detects it. */
  advertise?: string;
  drain?: boolean;
  addressPools?: string[];
  kubeadm?: KubeadmDocument[];
}

/**
 * The fencing token. Every cluster activity carries it, in the field `order`, so that a node can refuse a task that is
 * delivered late, from an earlier membership or generation.
 */
export const order = z.object({
  cluster: clusterName,
  incarnation: randomId,
  driver: driverName,
  enrolledAt: z.number(),
  generation: z.int(),
});
export type FencingToken = z.output<typeof order>;

export function fencingTokenFor(record: ClusterRecord, node: string): FencingToken {
  const { name, incarnation, driver, generation } = record;
  return {
    cluster: name,
    incarnation,
    driver,
    generation,
    enrolledAt: requireMember(record, node).enrolledAt,
  };
}

export function isOutdated(
  given: FencingToken,
  held: (FencingToken & { dismissed?: boolean }) | undefined,
): boolean {
  if (given.enrolledAt !== held?.enrolledAt) return given.enrolledAt < (held?.enrolledAt ?? 0);
  return held.dismissed === true || given.generation < held.generation;
}

/** Ends a membership. With `leave`, the host also leaves the cluster that has this id. */
export const dismissal = z.object({ enrolledAt: z.number(), leave: driverId.optional() });
export type Dismissal = z.output<typeof dismissal>;

export const quorumStatus = z.object({
  quorum: z.boolean(),
  leader: shortText.optional(),
  /** How many more managers can be lost before quorum is. */
  spareManagers: z.int(),
});

export type QuorumStatus = z.output<typeof quorumStatus>;

/** The cluster's part of a node's status endpoint. An agent reports the quorum that the server last sent it. */
export const memberStatus = memberReport.extend(quorumStatus.partial().shape).extend({
  name: clusterName,
  role: memberRole.optional(),
  membership: z.enum(['member', 'none']),
  generation: z.int(),
});

export type MemberStatus = z.output<typeof memberStatus>;

export const clusterCheckIn = z.object({ order, report: memberReport });

/** The server's reply to a cluster check-in. */
export const clusterNews = z.object({
  dismissal: dismissal.optional(),
  /** Tells the node that has this id that a recovery went ahead without it. */
  superseded: z.object({ id: driverId, generation: z.int() }).optional(),
  /** "health" is the quorum status's name on the wire. */
  health: quorumStatus.optional(),
});

export type ClusterNews = z.output<typeof clusterNews>;

export const keyAndCertificate = z.object({ key: z.string(), certificate: z.string() });

export const controllerSettings = z.object({
  root: keyAndCertificate,
  /** A user-supplied server certificate, which is presented for the names that it covers. */
  external: keyAndCertificate.optional(),
  names: z.array(z.string()),
  port: z.int(),
  lifetime: z.number(),
});

export type ControllerSettings = z.output<typeof controllerSettings>;

/** What a node runs for its role. Only a manager's includes the controller, and with it the root CA's key. */
export const roleConfiguration = z.object({
  containers: z.record(z.string(), declaredContainer.loose()),
  controller: controllerSettings.optional(),
});
export type RoleConfiguration = z.output<typeof roleConfiguration>;

/** What a manager signs with the root's key, to prove that it has it. */
export function replicaChallenge(node: string, nonce: string): string {
  return `beachhead root replica ${node} ${nonce}`;
}

/**
 * What the bootstrap task on a Swarm node reports: the host's identity, if it has one, and why the join secret was
 * refused, if it was.
 */
export const bootstrapReport = z.object({
  identity: z.object({ fleet: randomId, name: nodeName, incarnation: randomId }).optional(),
  refusal: z.string().max(2000).optional(),
});

export type BootstrapReport = z.output<typeof bootstrapReport>;
