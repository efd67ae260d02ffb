import { NativeConnection, Worker } from '@temporalio/worker';
import { hasCode, messageOf } from '../../model/errors';
import { underRecordedNames } from '../../model/operations/recorded-names';
import { endpointOf, joinHostPort } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';
import { loginOf } from '../system/http-client';
import type { Log } from '../system/log';
import { firstOf, pause } from '../system/waiting';
import { COMMON_WORKER_OPTIONS } from '../temporal/worker-runtime';
import type { GatewayRoute } from './client';
import type { SiteIdentity } from './site-identity';

const RETRY_WHEN_EXPIRED = 10 * SECOND;

export interface WorkerSession {
  identity: SiteIdentity;
  taskQueue: string;
  activities: object;
  checkIn: () => Promise<unknown>;
  checkInEvery: number;
  onReady: () => void;
}

/**
 * Runs a node's or a proxy's activities through the gateway. It returns when `end` fires, or when a check-in has failed
 * over to another of the gateway's addresses. It throws when the gateway rejects the site's identity.
 */
export async function runWorkerSession(session: WorkerSession, log: Log, end: AbortSignal): Promise<void> {
  const { identity, taskQueue, activities } = session;
  const { gateway } = identity;
  const checkIn = (): Promise<unknown> => identity.upToDate(session.checkIn);
  // Check in before taking work: that removes another fleet's proxies, whose names or ports an activity may need.
  await checkIn();
  const { address } = gateway;
  let connection = await connect(address, gateway.route);

  const checkInPeriodically = async (signal: AbortSignal): Promise<void> => {
    while (gateway.address === address) {
      // Only a check-in can renew an expired certificate, so check in right after expiry, and often from then on.
      const left = identity.expiresAt + SECOND - Date.now();
      await pause(Math.min(session.checkInEvery, left > 0 ? left : RETRY_WHEN_EXPIRED), signal);
      if (signal.aborted) return;
      await checkIn().catch((error: unknown) => {
        if (hasCode(error, 'Revoked', 'Unauthorized')) throw error;
        log.warn(messageOf(error));
      });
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
    await firstOf(end, [(signal) => worker.runUntil(checkInPeriodically(signal))]);
  } finally {
    await connection.close().catch(() => undefined);
  }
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
