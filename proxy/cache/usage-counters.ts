import { LRUCache } from 'lru-cache';
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { MAX_CLIENTS } from '../../model/limits';
import { client, counters, NO_COUNTS, type Client, type Counters } from '../../model/proxies/status';

export const savedUsage = z.object({ id: z.string(), counters, clients: z.array(client) });

/** The proxy's counts of hits, misses and bytes, and its recent clients. */
export class UsageCounters {
  readonly id: string;
  readonly counters: Counters;
  private readonly clients = new LRUCache<string, { at: number; salt: boolean }>({ max: MAX_CLIENTS });

  constructor(saved: z.output<typeof savedUsage> | undefined) {
    this.id = saved?.id ?? randomUUID();
    this.counters = { ...(saved?.counters ?? NO_COUNTS) };
    for (const { address, lastContact, salt } of saved?.clients.toReversed() ?? [])
      this.clients.set(address, { at: Date.parse(lastContact), salt });
  }

  /** `cacheStatus` is what X-Cache-Status said. */
  served(cacheStatus: string, bytes: number): void {
    if (cacheStatus === 'BYPASS') return;
    this.counters[cacheStatus === 'MISS' ? 'misses' : 'hits'] += 1;
    this.counters.servedBytes += bytes;
  }

  recordClient(address: string, salt: boolean): void {
    this.clients.set(address, { at: Date.now(), salt: salt || this.clients.get(address)?.salt === true });
  }

  clientsSince(time: number): Client[] {
    return [...this.clients.entries()]
      .filter(([, { at }]) => at >= time)
      .map(([address, { at, salt }]) => ({ address, lastContact: new Date(at).toISOString(), salt }));
  }

  toJSON(): z.output<typeof savedUsage> {
    return { id: this.id, counters: this.counters, clients: this.clientsSince(0) };
  }
}
