import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import {
  ANSWER_WITHIN,
  BEAT_EVERY,
  BEATS,
  ORDERS,
  reconnectDelay,
  STANDBY_PATH,
} from '../../model/sites/standby';
import type { GatewayClient } from './client';

export interface StandbyUser {
  /** Whether the site's last check-in is still true. */
  isUnchanged: () => boolean;
  onPoll: () => void;
  onCheckIn: () => void;
}

/** A site's end of its standby connection: one request whose body and reply both stay open. */
export class Standby {
  private held: AbortController | undefined;
  private downSince = performance.now();
  private retryAt = 0;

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

  /** Why it fails is of no interest, since the check-in before the next try meets the same cause. */
  open(): void {
    const held = (this.held = new AbortController());
    void this.hold(held)
      .catch(() => undefined)
      .then(() => {
        held.abort();
        this.held = undefined;
        this.postpone();
      });
  }

  postpone(): void {
    const now = performance.now();
    this.downSince = Math.min(this.downSince, now);
    this.retryAt = now + reconnectDelay(now - this.downSince, Math.random());
  }

  retryNow(): void {
    this.retryAt = 0;
  }

  close(): void {
    this.held?.abort();
  }

  private async hold(held: AbortController): Promise<void> {
    const { gateway, user } = this;
    let body = new PassThrough();
    let silence: NodeJS.Timeout | undefined;
    const beat = (): void => {
      body.write(`${user.isUnchanged() ? BEATS.unchanged : BEATS.unsure}\n`);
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
      for await (const order of createInterface(reply.body)) {
        clearTimeout(silence);
        silence = undefined;
        this.downSince = Infinity;
        if (order === ORDERS.poll) user.onPoll();
        if (order === ORDERS.checkIn) user.onCheckIn();
      }
    } finally {
      clearInterval(beats);
      clearTimeout(silence);
    }
  }
}
