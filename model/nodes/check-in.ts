/** A node's check-in. Old workers stay in the field, so fields are only ever added. */
import { z } from 'zod';
import { randomId } from '../certificates/identity';
import { BeachheadError } from '../errors';
import { fqdn } from '../values/names';

export const MAX_PROXIES_ON_A_NODE = 200;

/** Well past the limit above: a node also reports proxies that are being removed, and those that are unknown. */
const MAX_REPORTED_PROXIES = 1000;

export const MAX_CHECK_IN_BYTES = 1024 * 1024;
export const MAX_REVOCATION_LIST_BYTES = 16 * 1024 * 1024;

const shortDigest = z.string().regex(/^[\da-f]{16}$/, 'must be 16 hexadecimal digits');

/** The number counts the entries. Two lists with one number differ only if a restore came between them. */
export const listVersion = z.object({ number: z.int().nonnegative(), digest: shortDigest });
export type ListVersion = z.output<typeof listVersion>;

/** Only a server can read or make `sealed`. */
export const revocationList = z.object({ version: listVersion, sealed: z.string() });
export type RevocationList = z.output<typeof revocationList>;

/** A proxy's record, which its node keeps for a server that has lost it. Only a server can read or make `sealed`. */
export const recordCopy = z.object({ digest: shortDigest, sealed: z.string() });
export type RecordCopy = z.output<typeof recordCopy>;

const foundProxy = z.object({ fqdn, incarnations: z.array(randomId).max(100), copy: shortDigest.optional() });
export type FoundProxy = z.output<typeof foundProxy>;

export const checkInRequest = z.object({
  version: z.string().max(50),
  image: z.string().max(500).optional(),
  time: z.number().optional(),
  proxies: z.array(foundProxy).max(MAX_REPORTED_PROXIES),
  /** If so, `proxies` is empty because they could not be listed. */
  engineHangs: z.boolean().optional(),
  /** Null if the node has none yet. Absent if its worker keeps neither lists nor copies. */
  revocationList: listVersion.nullish(),
});

export type CheckInRequest = z.output<typeof checkInRequest>;

export const checkInReply = z.object({
  /** Names only the proxies that are withdrawn. A worker of release 1 may remove one that is called "unknown". */
  placements: z.record(z.string(), z.string()),
  /** For the proxies whose copy is missing or out of date. */
  copies: z.record(fqdn, recordCopy).optional(),
  revocationList: z.enum(['upload', 'download']).optional(),
});

export type CheckInReply = z.output<typeof checkInReply>;

/** What the store says of one incarnation of a proxy that a node has on its engine. */
export interface IncarnationFacts {
  /** The record gives it to this node. */
  assigned: boolean;
  /** It was revoked in this store and is off the record, as only a removal, a move or new keys leave it. */
  retired: boolean;
}

export type Placement = 'here' | 'withdrawn' | 'unknown';

/**
 * A proxy is withdrawn only if all that the node has of it was retired. That the record is missing, or names another
 * node, proves nothing: the store may be from a backup.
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
