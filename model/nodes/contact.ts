import { z } from 'zod';
import { randomId } from '../certificates/identity';
import { fqdn } from '../values/names';
import { MINUTE } from '../values/quantities';
import type { NodeRecord } from './record';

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
  /**
   * The id of the hold (after a restore) during which the node showed a revocation list with nothing that the store
   * lacks. Such nodes count towards ending the hold.
   */
  heardDuring: randomId.optional(),
});

export type NodeContact = z.output<typeof nodeContact>;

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
