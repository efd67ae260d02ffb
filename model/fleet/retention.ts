/** How long the store keeps what is no longer in use. */
import { z } from 'zod';
import type { Policy } from '../certificates/lifetimes';
import type { Settings } from '../settings';
import { DAY, millisecondsOf } from '../values/quantities';

/** In milliseconds. */
export type Retention = Record<'audit' | 'events' | 'images' | 'revocations', number>;

export function retentionOf(
  { audit, events, images }: Settings['retention'],
  { lifetimes, grace }: Policy,
): Retention {
  return {
    audit: millisecondsOf(audit),
    events: millisecondsOf(events),
    images: millisecondsOf(images),
    // By then the identity's last certificate can neither be used nor renewed. Short lifetimes do not shorten this,
    // because revocations also protect a server that is restored from an old backup.
    revocations: Math.max(lifetimes.node, lifetimes['proxy-identity'], 365 * DAY) + grace,
  };
}

export const collected = z.object({ count: z.int(), warnings: z.array(z.string()) });
export type Collected = z.output<typeof collected>;
