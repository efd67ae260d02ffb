import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import {
  ANSWER_WITHIN,
  BEAT_EVERY,
  ORDERS,
  reconnectDelay,
  STANDBY_PATH,
  type Beat,
} from '../../model/sites/standby';
import type { GatewayClient } from './client';

export interface StandbyUser {
  nextBeat: () => Beat;
  onPoll: () => void;
  onCheckIn: () => void;
  onTunnel?: (id: string, target: string) => void;
}

/** A site's end of its standby connection: one request whose body and reply both stay open. */
export class Standby {
  private held: AbortController | undefined;
  private downSince = performance.now();
  private retryAt = 0;
  private spread = 0;

  constructor(
    private readonly gateway: GatewayClient,
    private readonly user: StandbyUser,
  ) {}

  /** Whether the server can wake this site. */
  get isUp(): boolean {
    return this.downSince === Infinity;
  }

  get isRetryDue(): boolean {
    return !this.held && performance.now() >= this.retryAt;
  }

  /** Whether tries have failed since `time` for longer than it takes all of the server's sites to return. */
  hasFailedForLong(time: number): boolean {
    return performance.now() - Math.max(this.downSince, time) >= 2 * this.spread;
  }

  /** Resolves with whether the server has answered. Why it has not is left for a check-in to find. */
  open(): Promise<boolean> {
    const held = (this.held = new AbortController());
    return new Promise((resolve) => {
      void this.hold(held, resolve)
        .catch(() => undefined)
        .then(() => {
          // A break that this site found or made is its own. Any other may have hit all of the server's sites.
          const spread = this.isUp && held.signal.aborted ? 0 : this.spread;
          held.abort();
          this.held = undefined;
          const now = performance.now();
          this.downSince = Math.min(this.downSince, now);
          this.retryAt = now + reconnectDelay(now - this.downSince, spread, Math.random());
          resolve(false);
        });
    });
  }

  retryNow(): void {
    this.retryAt = 0;
  }

  close(): void {
    this.held?.abort();
  }

  private async hold(held: AbortController, onAnswer: (answered: true) => void): Promise<void> {
    const { gateway, user } = this;
    let body = new PassThrough();
    let silence: NodeJS.Timeout | undefined;
    const beat = (): void => {
      body.write(`${user.nextBeat()}\n`);
      silence ??= setTimeout(held.abort.bind(held), ANSWER_WITHIN);
    };
    const beats = setInterval(beat, BEAT_EVERY);
    try {
      const reply = await gateway.send(STANDBY_PATH, {
        method: 'POST',
        headers: { 'content-type': 'application/octet-stream' },
        body: () => {
          body = new PassThrough().on('error', () => undefined);
          beat();
          return body;
        },
        bodyTimeout: 0,
        signal: held.signal,
      });
      for await (const line of createInterface(reply.body)) {
        const [order, first = '', second = ''] = line.split(' ');
        clearTimeout(silence);
        silence = undefined;
        this.downSince = Infinity;
        onAnswer(true);
        if (order === ORDERS.none) this.spread = Number(first);
        if (order === ORDERS.poll) user.onPoll();
        if (order === ORDERS.checkIn) user.onCheckIn();
        if (order === ORDERS.tunnel) user.onTunnel?.(first, second);
      }
    } finally {
      clearInterval(beats);
      clearTimeout(silence);
    }
  }
}
