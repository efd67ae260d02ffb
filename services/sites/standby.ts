import { LRUCache } from 'lru-cache';
import type { Identity } from '../../model/certificates/identity';
import { BEATS, CHECK_IN_SPACING, ORDERS, returnSpread, SILENT_AFTER } from '../../model/sites/standby';
import { idOf } from '../../model/values/names';
import { SECOND } from '../../model/values/quantities';

/** This many connections in one second mean that a fleet is returning. */
const BUSY_ARRIVALS = 10;

export interface StandbyConnection {
  identity: Identity;
  send: (order: string) => void;
  close: () => void;
}

interface Held {
  connection: StandbyConnection;
  beatAt: number;
  /** Whether its last beat said that its last check-in is still true. */
  vouches: boolean;
}

/** This server's standby connections. Sites are named as their queues are. */
export class StandbyConnections {
  /** Rises whenever `presence` would give another answer. */
  changes = 0;
  private readonly held = new Map<string, Held>();
  private readonly heardAt = new Map<string, number>();
  /** A wake-up may go into a connection that has just died, so a site that connects soon after gets it again. */
  private readonly woken = new LRUCache<string, true>({ max: 100_000, ttl: SILENT_AFTER });
  /** The sites that are to be asked for a check-in, in order. */
  private readonly unasked = new Set<string>();
  private asking: NodeJS.Timeout | undefined;
  /** When the latest connections came, the oldest first. */
  private arrivals: number[] = Array.from({ length: BUSY_ARRIVALS }, () => -Infinity);

  /** Takes the place of the site's earlier connection. Returns what to call for each line, and at the end. */
  attach(connection: StandbyConnection): { onBeat: (word: string) => void; onClose: () => void } {
    const site = idOf(connection.identity);
    const held = { connection, beatAt: performance.now(), vouches: false };
    const earlier = this.held.get(site);
    this.held.set(site, held);
    this.arrivals = [...this.arrivals.slice(1), held.beatAt];
    earlier?.connection.close();
    if (this.woken.has(site)) connection.send(ORDERS.poll);
    const vouch = (vouches: boolean): void => {
      if (held.vouches !== vouches) this.changes += 1;
      held.vouches = vouches;
    };
    return {
      onBeat: (word) => {
        held.beatAt = performance.now();
        vouch(word === BEATS.unchanged || word === BEATS.returned);
        if (held.vouches) this.heardAt.set(site, Date.now());
        connection.send(`${ORDERS.none} ${returnSpread(this.heardAt.size)}`);
        if (word === BEATS.returned) this.askForCheckIn(site);
      },
      onClose: () => {
        vouch(false);
        if (this.held.get(site) === held) this.held.delete(site);
      },
    };
  }

  wake(site: string): void {
    this.woken.set(site, true);
    this.held.get(site)?.connection.send(ORDERS.poll);
  }

  /** For an order that is of no use later. Returns whether the site is connected here. */
  tell(site: string, order: string): boolean {
    this.held.get(site)?.connection.send(order);
    return this.held.has(site);
  }

  /** Shuts out the revoked, and has the other nodes fetch the new list. */
  noteRevocations(isRevoked: (identity: Identity) => boolean): void {
    for (const [site, { connection }] of this.held) {
      if (isRevoked(connection.identity)) connection.close();
      else if (connection.identity.kind === 'node') this.askForCheckIn(site);
    }
  }

  /** If the site has left by its turn, it asks again when it returns. */
  askForCheckIn(site: string): void {
    this.unasked.add(site);
    this.asking ??= setInterval(this.askNext.bind(this), CHECK_IN_SPACING).unref();
  }

  dropSilent(): void {
    for (const { connection, beatAt } of this.held.values())
      if (performance.now() - beatAt > SILENT_AFTER) connection.close();
  }

  lastHeard(site: string): number | undefined {
    return this.heardAt.get(site);
  }

  presence(): { connected: string[]; left: Record<string, number> } {
    const isConnected = (site: string): boolean => this.held.get(site)?.vouches === true;
    return {
      connected: [...this.heardAt.keys()].filter(isConnected),
      left: Object.fromEntries([...this.heardAt].filter(([site]) => !isConnected(site))),
    };
  }

  private askNext(): void {
    // A check-in costs more than a connection, and would hold up the sites that are still on their way back.
    if (performance.now() - (this.arrivals[0] ?? -Infinity) < SECOND) return;
    const [site] = this.unasked;
    if (site === undefined) {
      clearInterval(this.asking);
      this.asking = undefined;
      return;
    }
    this.unasked.delete(site);
    this.held.get(site)?.connection.send(ORDERS.checkIn);
  }
}
