import { z } from 'zod';
import { randomId } from '../certificates/identity';
import { fqdn } from '../values/names';
import { MINUTE } from '../values/quantities';
import { hostAccess } from './access';
import { diskSpace, proxyObservation, type ProxyObservation } from './observations';
import type { NodeRecord } from './record';

/** `since` is when the server first heard of this condition. */
const watchedProxy = proxyObservation.extend({ since: z.iso.datetime() });
export type WatchedProxy = z.output<typeof watchedProxy>;

/** A node's last check-in, as the gateway saw it. */
export const nodeContact = z.object({
  format: z.literal(1),
  incarnation: randomId,
  at: z.iso.datetime(),
  address: z.string(),
  version: z.string(),
  image: z.string().optional(),
  /** Milliseconds by which the host's clock is ahead of the server's. */
  clockOffset: z.number().optional(),
  /** Proxies that are on record as running there, and that it did not have. */
  missing: z.array(fqdn).optional(),
  engineHangs: z.boolean().optional(),
  proxies: z.record(z.string(), watchedProxy).optional(),
  disk: diskSpace.optional(),
  access: hostAccess.optional(),
  /** The ids of the repairs in that check-in, which the node reports again if it lost the reply. */
  repairs: z.array(randomId).optional(),
  /**
   * The id of the hold (after a restore) during which the node showed a revocation list with nothing that the store
   * lacks. Such nodes count towards ending the hold.
   */
  heardDuring: randomId.optional(),
});

export type NodeContact = z.output<typeof nodeContact>;

export function watchedProxies(
  found: { fqdn: string; seen?: ProxyObservation }[],
  before: NodeContact | undefined,
  at: string,
): NodeContact['proxies'] {
  const watched = found.flatMap(({ fqdn, seen }) => {
    const last = before?.proxies?.[fqdn];
    return seen
      ? [[fqdn, { ...seen, since: last?.condition === seen.condition ? last.since : at }] as const]
      : [];
  });
  return watched.length > 0 ? Object.fromEntries(watched) : undefined;
}

export const CHECK_IN_INTERVAL = MINUTE;

export const nodeState = z.enum(['joining', 'ready', 'offline', 'failed', 'revoked']);

export function stateOfNode(
  { joinedAt, join }: Pick<NodeRecord, 'joinedAt' | 'join'>,
  contact: NodeContact | undefined,
  now: number,
): z.output<typeof nodeState> {
  if (joinedAt === undefined) return join.state === 'failed' ? 'failed' : 'joining';
  return now - Date.parse(contact?.at ?? joinedAt) > 3 * CHECK_IN_INTERVAL ? 'offline' : 'ready';
}
