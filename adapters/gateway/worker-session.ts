import { NativeConnection, Worker } from '@temporalio/worker';
import { setTimeout } from 'node:timers/promises';
import { BeachheadError, hasCode } from '../../model/errors';
import { underRecordedNames } from '../../model/operations/recorded-names';
import { endpointOf, joinHostPort } from '../../model/values/addresses';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { loginOf } from '../system/http-client';
import { firstOf, pause } from '../system/waiting';
import { COMMON_WORKER_OPTIONS, sdkWarnedAt } from '../temporal/worker-runtime';
import type { GatewayRoute } from './client';
import type { OutageLog } from './outage-log';
import type { SiteIdentity } from './site-identity';
import { describeUplink, type Uplink } from './uplink';

const RETRY_WHEN_EXPIRED = 10 * SECOND;
const RETRY_IN_OUTAGE = 30 * SECOND;
const RETRY_WHEN_REJECTED = 15 * MINUTE;
/** The SDK also warns while only Temporal is down, and then the whole fleet checks in this often. */
const RECHECK_AFTER_SDK_WARNING = MINUTE;
/** The worker's grace time, and a little more for its cancelled activities to report. */
const STOP_WITHIN = COMMON_WORKER_OPTIONS.shutdownGraceTime + 3 * SECOND;

export interface WorkerSession {
  identity: SiteIdentity;
  uplink: Uplink;
  taskQueue: string;
  activities: object;
  checkIn: () => Promise<unknown>;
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
 * Runs a node's or a proxy's activities through the gateway. It returns when `end` fires, or when the site has moved to
 * another uplink. It throws when the gateway rejects the site's identity or its polls.
 */
export async function runWorkerSession(
  session: WorkerSession,
  outages: OutageLog,
  end: AbortSignal,
): Promise<void> {
  const { identity, uplink, taskQueue, activities } = session;
  const { gateway } = identity;
  const checkIn = (signal: AbortSignal): Promise<unknown> =>
    uplink.withFailover(() => identity.upToDate(session.checkIn), signal);
  // Check in before taking work: that removes another fleet's proxies, whose names or ports an activity may need.
  await checkIn(end);
  const { address, route } = gateway;
  const hasMoved = (): boolean => gateway.address !== address || gateway.route.httpProxy !== route.httpProxy;
  let connection = await connect(address, route);

  let checkedInAt = performance.now();
  const isCheckInDue = (): boolean => {
    const intervals = [
      session.checkInEvery,
      outages.ongoing && RETRY_IN_OUTAGE,
      sdkWarnedAt() > checkedInAt && RECHECK_AFTER_SDK_WARNING,
    ];
    const elapsed = performance.now() - checkedInAt;
    // Only a check-in can renew an expired certificate, so check in right after expiry, and often from then on.
    const overdue = Date.now() - identity.expiresAt;
    if (overdue > SECOND && (overdue < elapsed || elapsed >= RETRY_WHEN_EXPIRED)) return true;
    return intervals.some((interval) => interval !== false && elapsed >= interval);
  };
  const checkInPeriodically = async (worker: Worker, signal: AbortSignal): Promise<void> => {
    while (!hasMoved()) {
      await pause(Math.min(session.checkInEvery, SECOND), signal);
      if (signal.aborted) return;
      // A worker fails once its polls have been refused for a minute, but its `run` never ends. The site would go on
      // checking in, and take no task ever again.
      if (worker.getState() === 'FAILED')
        throw new BeachheadError('Unavailable', 'The gateway has refused to give this site its tasks.');
      await uplink.review(signal);
      if (!isCheckInDue()) continue;
      try {
        await checkIn(signal);
        if (outages.ongoing) outages.ended(`Checked in at ${describeUplink(gateway)}`);
      } catch (error) {
        if (hasCode(error, 'Revoked', 'Unauthorized')) throw error;
        if (!end.aborted) outages.failed(error);
      }
      checkedInAt = performance.now();
    }
  };
  try {
    // Temporal limits a namespace's open polls, and every site has some.
    const options = {
      connection,
      taskQueue,
      activities: underRecordedNames(activities),
      maxConcurrentActivityTaskPolls: 2,
    };
    const worker = await Worker.create({ ...COMMON_WORKER_OPTIONS, ...options });
    identity.reconnect = async (): Promise<void> => {
      const old = connection;
      // Running activities carry on, and report over the new one.
      worker.connection = connection = await connect(address, gateway.route);
      await old.close();
    };
    session.onReady();
    await firstOf(end, [(signal) => runUntil(worker, checkInPeriodically(worker, signal))]);
  } catch (error) {
    // A worker may not stop cleanly on an uplink that is dead, and that is no outage of the new one.
    if (!hasMoved()) throw error;
  } finally {
    await connection.close().catch(() => undefined);
  }
}

/**
 * A worker's last call has no deadline, so on a connection that hangs it never finishes stopping, whatever its
 * `shutdownForceTime`. It takes no more tasks by then, so it is left to finish by itself.
 */
function runUntil(worker: Worker, done: Promise<void>): Promise<void> {
  const overdue = done.finally(() => setTimeout(STOP_WITHIN, undefined, { ref: false }));
  return Promise.race([worker.runUntil(done), overdue]);
}

function connect(address: string, route: GatewayRoute): Promise<NativeConnection> {
  const { root = '', certificate = '', key = '', httpProxy } = route;
  const proxy = httpProxy === undefined ? undefined : new URL(httpProxy);
  return NativeConnection.connect({
    address,
    tls: {
      serverRootCACertificate: Buffer.from(root),
      clientCertPair: { crt: Buffer.from(certificate), key: Buffer.from(key) },
    },
    proxy: proxy && {
      type: 'http-connect',
      targetHost: joinHostPort(endpointOf(proxy)),
      basicAuth: loginOf(proxy),
    },
  });
}
