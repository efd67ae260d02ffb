import { z } from 'zod';
import { traffic } from '../../model/fleet/savings';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

const harmless = 'Savings are reported without it.';

const closedDay = z.object({ format: z.literal(1), proxies: z.record(z.string(), traffic) });

const removedProxy = z.object({
  format: z.literal(1),
  fqdn: z.string(),
  removedOn: z.iso.date(),
  labels: z.record(z.string(), z.string()),
  days: z.record(z.iso.date(), traffic),
});

export type RemovedProxy = z.output<typeof removedProxy>;

/** By day: each proxy's bytes. A day is written once no report can add to it, so servers need no lock. */
export function trafficDaysIn(store: ObjectStore): Collection<typeof closedDay> {
  return new Collection(store, 'traffic/days', closedDay, { harmless });
}

/** By incarnation: a removed proxy's last days, and the labels by which a selector still finds its bytes. */
export function removedTrafficIn(store: ObjectStore): Collection<typeof removedProxy> {
  return new Collection(store, 'traffic/removed', removedProxy, { harmless });
}
