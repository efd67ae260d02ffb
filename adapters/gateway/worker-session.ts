import { addAbortListener } from 'node:events';
import { hasCode, isOutageOf } from '../../model/errors';
import { BEATS, routineDelay, type Beat } from '../../model/sites/standby';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { pause } from '../system/waiting';
import type { OutageLog } from './outage-log';
import { Poller, type Polling } from './poller';
import type { SiteIdentity } from './site-identity';
import { Standby, type StandbyUser } from './standby';
import { describeUplink, type Uplink } from './uplink';

const RETRY_WHEN_EXPIRED = 10 * SECOND;
const RETRY_IN_OUTAGE = 30 * SECOND;
const RETRY_WHEN_REJECTED = 15 * MINUTE;

export interface WorkerSession extends Polling, Pick<StandbyUser, 'onTunnel'> {
  identity: SiteIdentity;
  uplink: Uplink;
  checkIn: () => Promise<unknown>;
  /** Whether a check-in would say anything that the last one did not. It makes no call to the gateway. */
  hasNews: () => Promise<boolean>;
  /** How often the site looks for news. While it is awake, it checks in this often whatever it finds. */
  checkInEvery: number;
  onReady: () => void;
}

/** Runs one session after another until `end` fires, and backs off while they fail. */
export async function repeatSessions(
  run: () => Promise<void>,
  outages: OutageLog,
  end: AbortSignal,
): Promise<void> {
  for (let failures = 0; !end.aborted;) {
    await run().catch(async (error: unknown) => {
      if (end.aborted) return;
      if (!outages.ongoing) failures = 0;
      outages.failed(error);
      const backoff = Math.min(2 ** failures++ * 250, RETRY_IN_OUTAGE);
      await pause(outages.isRejection(error) ? RETRY_WHEN_REJECTED : backoff, end);
    });
  }
}

/**
 * Keeps a node or a proxy in touch with the gateway, and runs its activities. It returns when `end` fires, or when the
 * site has moved to another uplink. It throws when the gateway rejects the site's identity or its polls.
 */
export function runWorkerSession(
  session: WorkerSession,
  outages: OutageLog,
  end: AbortSignal,
): Promise<void> {
  return new Session(session, outages).run(end);
}

class Session {
  private readonly poller: Poller;
  private readonly standby: Standby;
  private checkedInAt = 0;
  private lookedAt = 0;
  private checkInAt = 0;
  private beat: Beat = BEATS.unchanged;
  /** A step may have changed what the server would answer, so a site checks in once more after it has worked. */
  private hasWorked = false;

  constructor(
    private readonly site: WorkerSession,
    private readonly outages: OutageLog,
  ) {
    const { gateway } = site.identity;
    this.poller = new Poller(gateway, site);
    this.standby = new Standby(gateway, {
      nextBeat: () => this.beat,
      onPoll: () => {
        this.hasWorked = true;
        this.poller.wake();
      },
      onCheckIn: () => {
        this.checkInAt = 0;
      },
      onTunnel: site.onTunnel,
    });
  }

  async run(end: AbortSignal): Promise<void> {
    const { site, poller, standby } = this;
    const { identity } = site;
    const { gateway } = identity;
    // Check in before taking work: that removes another fleet's proxies, whose names or ports an activity may need.
    await this.checkIn(end);
    const { address, route } = gateway;
    const hasMoved = (): boolean =>
      gateway.address !== address || gateway.route.httpProxy !== route.httpProxy;
    identity.reconnect = (): Promise<void> => {
      standby.close();
      return poller.reconnect();
    };
    void standby.open();

    const over = new AbortController();
    const signal = AbortSignal.any([end, over.signal]);
    addAbortListener(signal, standby.close.bind(standby));
    const polling = poller.run(site.onReady, () => standby.isUp, signal);
    try {
      await Promise.race([polling, this.keepInTouch(hasMoved, signal)]);
    } catch (error) {
      if (!hasMoved()) throw error;
    } finally {
      over.abort();
      // A worker may not stop cleanly on an uplink that is dead, and that is no outage of the next one.
      await polling.catch(() => undefined);
    }
  }

  private async keepInTouch(hasMoved: () => boolean, signal: AbortSignal): Promise<void> {
    const { site, standby } = this;
    while (!hasMoved()) {
      await pause(Math.min(site.checkInEvery, SECOND), signal);
      if (signal.aborted) return;
      await site.uplink.review(signal);
      if (standby.isRetryDue) await this.reconnect(signal);
      else if (await this.isCheckInDue()) await this.tryCheckIn(signal);
    }
  }

  /** A site with no news waits to be asked for a check-in, since a server that restarts could not take them all at once. */
  private async reconnect(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    if (this.beat === BEATS.unchanged) this.beat = BEATS.returned;
    if (!(await this.standby.open())) {
      // If each failed try led to a check-in, a server that had fallen behind would never catch up.
      if (this.standby.hasFailedForLong(this.checkedInAt)) await this.tryCheckIn(signal);
    } else if (this.beat === BEATS.unsure) await this.tryCheckIn(signal);
    else this.checkInAt &&= performance.now() + routineDelay(Math.random());
  }

  private async tryCheckIn(signal: AbortSignal): Promise<void> {
    const { site, outages } = this;
    try {
      await this.checkIn(signal);
      if (!outages.ongoing) return;
      outages.ended(`Checked in at ${describeUplink(site.identity.gateway)}`);
      // Otherwise the site would be listed as back for a while before it could be woken.
      this.standby.retryNow();
    } catch (error) {
      if (hasCode(error, 'Revoked', 'Unauthorized')) throw error;
      if (signal.aborted) return;
      outages.failed(error);
      const isTrue = isOutageOf('gateway', error) && !(await this.hasNews());
      this.beat = isTrue ? BEATS.returned : BEATS.unsure;
      // While the gateway is out of reach, the tries at the standby connection lead to the next check-in.
      this.checkInAt = isTrue && !this.standby.isUp ? Infinity : performance.now() + RETRY_IN_OUTAGE;
    }
  }

  private async isCheckInDue(): Promise<boolean> {
    const { site } = this;
    const elapsed = performance.now() - this.checkedInAt;
    // Only a check-in can renew an expired certificate, so check in right after expiry, and often from then on.
    const overdue = Date.now() - site.identity.expiresAt;
    if (overdue > SECOND && (overdue < elapsed || elapsed >= RETRY_WHEN_EXPIRED)) return true;
    if (performance.now() >= this.checkInAt) return true;
    if (performance.now() - this.lookedAt < site.checkInEvery) return false;
    this.lookedAt = performance.now();
    return this.hasWorked || this.hasNews();
  }

  private hasNews(): Promise<boolean> {
    return this.site.hasNews().catch(() => true);
  }

  private async checkIn(signal: AbortSignal): Promise<void> {
    const { uplink, identity, checkIn } = this.site;
    this.checkInAt = performance.now() + routineDelay(Math.random());
    this.hasWorked &&= this.poller.isAwake;
    try {
      await uplink.withFailover(() => identity.upToDate(checkIn), signal);
      this.beat = BEATS.unchanged;
    } finally {
      this.checkedInAt = this.lookedAt = performance.now();
    }
  }
}
