import { z } from 'zod';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

/** Where other servers reach a server's gateway, and a name that its certificate has. */
const peerAddress = z.object({ address: z.string(), name: z.string() });
export type PeerAddress = z.output<typeof peerAddress>;

/** Times are in milliseconds, and sites are named as their queues are. */
export const serverNote = z.object({
  format: z.literal(1),
  at: z.number(),
  peer: peerAddress.optional(),
  connected: z.array(z.string()).optional(),
  /** When each site that has left was last heard. */
  left: z.record(z.string(), z.number()).optional(),
  /** The keys that the server has just changed, each with a number that differs for each change. */
  changed: z.record(z.string(), z.number()).optional(),
});

export type ServerNote = z.output<typeof serverNote>;

/**
 * What servers tell each other, in one folder so that one listing finds all that is new: "alive/SERVER" is renewed
 * while a server runs, "sites/SERVER" has its standby connections, "changes/SERVER" its latest writes, and
 * "wake-ups/SITE" and "check-ins/SITE" ask whoever has that site.
 */
export function serverNotesIn(store: ObjectStore): Collection<typeof serverNote> {
  return new Collection(store, 'servers', serverNote, { disposable: true });
}
