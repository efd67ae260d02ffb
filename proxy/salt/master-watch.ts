import { ADDRCONFIG } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { networkInterfaces } from 'node:os';
import { Dealer } from 'zeromq';
import { firstOf, pause } from '../../adapters/system/waiting';
import { SALT_PORTS } from '../../model/proxies/files';
import { masterRetryDelay } from '../../model/proxies/salt-retries';
import { isLoopback } from '../../model/values/addresses';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { SaltNotes } from './notes';
import { endpointAt, SENTINEL } from './sockets';

const REUSE_LOOKUP_FOR = 30 * SECOND;
const LOOK_UP_WHILE_CONNECTED = 15 * MINUTE;
/** Longer than ZeroMQ's own limits on connecting and on a handshake. */
const CONNECT_WITHIN = 45 * SECOND;

export interface MasterUser {
  hasMinions: () => boolean;
  onFound: (address: string) => void;
  onLost: () => void;
}

/** Finds the master, and holds a connection that carries no messages and shows whether it is still reachable. */
export class MasterWatch {
  private found = { at: -Infinity, addresses: [] as string[] };

  constructor(
    private readonly master: string,
    private readonly notes: SaltNotes,
    private readonly user: MasterUser,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    const { master, notes, user } = this;
    const isStopped = (): boolean => stop.aborted;
    let downSince = performance.now();
    while (!isStopped()) {
      const [address] = await this.addresses();
      if (address === undefined) notes.noMaster(`the name ${master} does not resolve.`);
      else if (isOurs(address)) notes.noMaster('the parent is on this host, so nothing is carried.');
      else {
        if (await this.hold(address, stop)) downSince = performance.now();
        if (!isStopped()) notes.noAnswer();
      }

      const failedAt = performance.now();
      const outage = { downFor: failedAt - downSince, hadMaster: notes.hadMaster };
      // A minion that arrives shortens the wait.
      const delay = (): number => masterRetryDelay({ ...outage, hasMinions: user.hasMinions() });
      while (!isStopped() && performance.now() - failedAt < delay()) await pause(SECOND / 2, stop);
    }
  }

  /** Dials once, and returns when that connection is over. It says whether a master answered. */
  private async hold(address: string, stop: AbortSignal): Promise<boolean> {
    const sentinel = new Dealer(SENTINEL);
    const state = { answered: false, isOver: false };
    const ended = new Promise((resolve) => {
      sentinel.events
        .on('handshake', () => {
          if (state.isOver) return;
          state.answered = true;
          this.user.onFound(address);
          this.notes.connected();
        })
        .on('close', resolve)
        .on('disconnect', resolve);
    });
    const untilUnwanted = async (over: AbortSignal): Promise<void> => {
      await pause(CONNECT_WITHIN, over);
      while (state.answered && !over.aborted && (await this.addresses()).includes(address))
        await pause(LOOK_UP_WHILE_CONNECTED, over);
    };
    sentinel.connect(endpointAt(address, SALT_PORTS.request));
    await firstOf(stop, [() => ended, untilUnwanted]);
    state.isOver = true;
    sentinel.close();
    if (state.answered) this.user.onLost();
    return state.answered;
  }

  /**
   * IPv4 comes first, as Salt's default. ZeroMQ would choose any IPv6 address. The last addresses outlive a failed
   * look-up, so an outage of DNS does not cut off the master.
   */
  private async addresses(): Promise<string[]> {
    if (performance.now() - this.found.at > REUSE_LOOKUP_FOR) {
      const found = await lookup(this.master, { all: true, hints: ADDRCONFIG }).catch(() => []);
      const addresses = found.sort((a, b) => a.family - b.family).map(({ address }) => address);
      if (addresses.length > 0) this.found = { at: performance.now(), addresses };
    }
    return this.found.addresses;
  }
}

/** A broker that was its own master would pass each request round for ever. */
function isOurs(address: string): boolean {
  const own = Object.values(networkInterfaces()).flat();
  return isLoopback(address) || own.some((each) => each?.address === address);
}
