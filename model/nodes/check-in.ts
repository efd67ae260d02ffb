/** A node's check-in. Old workers stay in the field, so fields are only ever added. */
import { z } from 'zod';
import { randomId } from '../certificates/identity';
import { BeachheadError } from '../errors';
import { fqdn } from '../values/names';
import { hostAccess } from './access';
import { diskSpace, MAX_REPORTED_REPAIRS, proxyObservation, repair } from './observations';

export const MAX_PROXIES_ON_A_NODE = 200;

/** Well above MAX_PROXIES_ON_A_NODE, because a node also reports proxies that are being removed or are unknown. */
const MAX_REPORTED_PROXIES = 1000;

export const MAX_CHECK_IN_BYTES = 1024 * 1024;
export const MAX_REVOCATION_LIST_BYTES = 16 * 1024 * 1024;

const shortDigest = z.string().regex(/^[\da-f]{16}$/, 'must be 16 hexadecimal digits');

/**
 * The version of a revocation list. `number` counts its entries. Two lists with the same number differ only if the
 * server was restored in between or entries have expired, which the digest detects.
 */
export const listVersion = z.object({ number: z.int().nonnegative(), digest: shortDigest });
export type ListVersion = z.output<typeof listVersion>;

/** Only a server can read or make `sealed`. */
export const revocationList = z.object({ version: listVersion, sealed: z.string() });
export type RevocationList = z.output<typeof revocationList>;

/** A proxy's record, which its node keeps for a server that has lost it. Only a server can read or make `sealed`. */
export const recordCopy = z.object({ digest: shortDigest, sealed: z.string() });
export type RecordCopy = z.output<typeof recordCopy>;

const foundProxy = z.object({
  fqdn,
  incarnations: z.array(randomId).max(100),
  copy: shortDigest.optional(),
  /** Absent if the worker is too old to watch its proxies, or has not been told to run this one yet. */
  seen: proxyObservation.optional(),
});
export type FoundProxy = z.output<typeof foundProxy>;

export const checkInRequest = z.object({
  version: z.string().max(50),
  image: z.string().max(500).optional(),
  time: z.number().optional(),
  proxies: z.array(foundProxy).max(MAX_REPORTED_PROXIES),
  /** If true, `proxies` may be incomplete, because the engine could not list them. */
  engineHangs: z.boolean().optional(),
  disk: diskSpace.optional(),
  access: hostAccess.optional(),
  repairs: z.array(repair).max(MAX_REPORTED_REPAIRS).optional(),
  /** Null if the node has no list yet. Absent if its worker is too old to keep revocation lists and record copies. */
  revocationList: listVersion.nullish(),
});

export type CheckInRequest = z.output<typeof checkInRequest>;

export const checkInReply = z.object({
  /**
   * The proxies that the node must remove, each as "withdrawn". Unknown proxies are left out, because a worker of
   * release 1 may remove a proxy that is listed as "unknown".
   */
  placements: z.record(z.string(), z.string()),
  /** For the proxies whose copy is missing or out of date. */
  copies: z.record(fqdn, recordCopy).optional(),
  revocationList: z.enum(['upload', 'download']).optional(),
});

export type CheckInReply = z.output<typeof checkInReply>;

/** What the store says of one incarnation of a proxy that a node has on its engine. */
export interface IncarnationFacts {
  /** The proxy's record assigns this incarnation to this node. */
  assigned: boolean;
  /**
   * This store revoked the incarnation, and the record no longer has it. Only a removal, a move or new keys cause that.
   */
  retired: boolean;
}

export type Placement = 'here' | 'withdrawn' | 'unknown';

/**
 * A node is told to remove a proxy ("withdrawn") only if every incarnation that it has was retired. A record that is
 * missing or that names another node proves nothing, because the store may have been restored from an old backup.
 */
export function placementOf(incarnations: IncarnationFacts[], recordNamesNode: boolean): Placement {
  if (incarnations.some(({ assigned, retired }) => !assigned && !retired)) return 'unknown';
  if (recordNamesNode) return 'here';
  return incarnations.length > 0 ? 'withdrawn' : 'unknown';
}

export function nodeIsFull(node: string): BeachheadError {
  return new BeachheadError(
    'TooLarge',
    `node: ${node} has ${MAX_PROXIES_ON_A_NODE} proxies, which is the limit. Choose another node, or remove one.`,
  );
}
