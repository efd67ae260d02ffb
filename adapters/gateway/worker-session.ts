import { hasCode, isOutageOf } from '../../model/errors';
import { CHECK_IN_AT_LEAST_EVERY } from '../../model/sites/standby';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { pause } from '../system/waiting';
import type { OutageLog } from './outage-log';
import { Poller, type Polling } from './poller';
import type { SiteIdentity } from './site-identity';
import { Standby } from './standby';
import { describeUplink, type Uplink } from './uplink';

const RETRY_WHEN_EXPIRED = 10 * SECOND;
const RETRY_IN_OUTAGE = 30 * SECOND;
const RETRY_WHEN_REJECTED = 15 * MINUTE;

export interface WorkerSession extends Polling {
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
  /** Whether the last check-in or look found the server's picture of this site to be true. */
  private isUnchanged = true;
  private isAskedToCheckIn = false;
  /** A step may have changed what the server would answer, so a site checks in once more after it has worked. */
  private hasWorked = false;

  constructor(
    private readonly site: WorkerSession,
    private readonly outages: OutageLog,
  ) {
    const { gateway } = site.identity;
    this.poller = new Poller(gateway, site);
    this.standby = new Standby(gateway, {
      isUnchanged: () => this.isUnchanged,
      onPoll: () => {
        this.hasWorked = true;
        this.poller.wake();
      },
      onCheckIn: () => {
        this.isAskedToCheckIn = true;
      },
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
    standby.open();

    const over = new AbortController();
    const signal = AbortSignal.any([end, over.signal]);
    const polling = poller.run(site.onReady, () => standby.isUp, signal);
    try {
      await Promise.race([polling, this.keepInTouch(hasMoved, signal)]);
    } catch (error) {
      if (!hasMoved()) throw error;
    } finally {
      over.abort();
      standby.close();
      // A worker may not stop cleanly on an uplink that is dead, and that is no outage of the next one.
      await polling.catch(() => undefined);
    }
  }

  private async keepInTouch(hasMoved: () => boolean, signal: AbortSignal): Promise<void> {
    const { site, standby, outages } = this;
    const hasEnded = (): boolean => signal.aborted;
    while (!hasMoved()) {
      await pause(Math.min(site.checkInEvery, SECOND), signal);
      if (hasEnded()) return;
      await site.uplink.review(signal);
      // What the server had to say while the connection was down, it says in its reply to a check-in.
      const reconnects = standby.isRetryDue;
      if (!reconnects && !(await this.isCheckInDue())) continue;
      try {
        await this.checkIn(signal);
        if (outages.ongoing) {
          outages.ended(`Checked in at ${describeUplink(site.identity.gateway)}`);
          // Otherwise the site would be listed as back for up to half a minute before it could be woken.
          standby.retryNow();
        }
      } catch (error) {
        if (hasCode(error, 'Revoked', 'Unauthorized')) throw error;
        if (hasEnded()) return;
        outages.failed(error);
        if (isOutageOf('gateway', error)) standby.postpone();
      }
      if (standby.isRetryDue && !hasEnded()) standby.open();
    }
  }

  private async isCheckInDue(): Promise<boolean> {
    const { site } = this;
    const elapsed = performance.now() - this.checkedInAt;
    // Only a check-in can renew an expired certificate, so check in right after expiry, and often from then on.
    const overdue = Date.now() - site.identity.expiresAt;
    if (overdue > SECOND && (overdue < elapsed || elapsed >= RETRY_WHEN_EXPIRED)) return true;
    if (
      this.isAskedToCheckIn ||
      elapsed >= (this.outages.ongoing ? RETRY_IN_OUTAGE : CHECK_IN_AT_LEAST_EVERY)
    )
      return true;
    if (performance.now() - this.lookedAt < site.checkInEvery) return false;
    this.lookedAt = performance.now();
    return this.hasWorked || site.hasNews().catch(() => true);
  }

  private async checkIn(signal: AbortSignal): Promise<void> {
    const { uplink, identity, checkIn } = this.site;
    this.isAskedToCheckIn = false;
    this.hasWorked &&= this.poller.isAwake;
    try {
      await uplink.withFailover(() => identity.upToDate(checkIn), signal);
      this.isUnchanged = true;
    } catch (error) {
      this.isUnchanged = false;
      throw error;
    } finally {
      this.checkedInAt = this.lookedAt = performance.now();
    }
  }
}
