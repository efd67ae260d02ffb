/** The proxy's own worker. Nothing that serves clients depends on it. */
import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { proxyActivities, type ProxyParts } from '../../activities/proxy';
import { withGateway } from '../../adapters/gateway/client';
import { Downloads } from '../../adapters/gateway/downloads';
import { SiteIdentity, type IdentitySource } from '../../adapters/gateway/site-identity';
import { runWorkerSession } from '../../adapters/gateway/worker-session';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { installRuntime } from '../../adapters/temporal/worker-runtime';
import { hasCode, messageOf } from '../../model/errors';
import { PROXY_CHECK_IN_INTERVAL } from '../../model/proxies/status';
import { enrolmentReply } from '../../model/sites/gateway';
import { idOf } from '../../model/values/names';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { BootSync } from '../../proxy/boot/sync';
import { Trees } from '../../proxy/boot/trees';
import type { WorkerSettings } from '../../proxy/configuration';
import { BOOT_DIRECTORY, FILES } from '../../proxy/layout';
import { TlsUpdater } from '../../proxy/tls/updater';
import { runService } from './service';

/** An id that lasts while the container runs, by which the gateway tells a new container from a restarted worker. */
async function containerId(): Promise<string> {
  const id = (await unlessMissing(readFile(FILES.containerId, 'utf8'))) ?? randomUUID();
  await writeAtomically(FILES.containerId, id);
  return id;
}

async function work(
  { fqdn, gateway: access, httpProxy }: WorkerSettings,
  { tls, boot }: Pick<ProxyParts, 'tls' | 'boot'>,
  log: Log,
  end: AbortSignal,
): Promise<void> {
  const claim = { identity: access.identity, key: access.enrolment_key, container: await containerId() };
  await withGateway(access.addresses, { root: await tls.fleetRoot(), httpProxy }, async (gateway) => {
    const source: IdentitySource = {
      request: (csr) => gateway.post('/v1/proxy-enrolment', { ...claim, csr }, enrolmentReply, end),
      // The identity certificate is kept only in memory, since the enrolment key can get a new one at any time.
      save: ({ root }) => tls.keepFleetRoot(root),
    };
    const identity = new SiteIdentity(gateway, source, log);
    await identity.renew(undefined);

    const link = { gateway, downloads: new Downloads(gateway, log) };
    const activities = proxyActivities({ link, identity, tls, boot });
    const session = {
      identity,
      activities,
      taskQueue: idOf({ kind: 'proxy', name: fqdn }),
      checkIn: () => activities.checkIn(),
      checkInEvery: PROXY_CHECK_IN_INTERVAL,
      onReady: () => {
        log.info(`Managed through ${gateway.address}`);
      },
    };
    const over = new AbortController();
    const syncing = boot?.syncPeriodically(link, over.signal);
    try {
      await runWorkerSession(session, log, end);
    } finally {
      over.abort();
      await Promise.allSettled([syncing, link.downloads.close()]);
    }
  });
}

runService(async (settings: WorkerSettings, log, stop) => {
  installRuntime(log);
  const boot = settings.boot && new BootSync(settings.boot, new Trees(BOOT_DIRECTORY), log);
  void boot?.dropExpired(stop);
  const tls = new TlsUpdater(settings, log);

  for (let failures = 0; !stop.aborted; failures++) {
    try {
      await work(settings, { tls, boot }, log, stop);
      failures = 0;
    } catch (error) {
      const revoked = hasCode(error, 'Revoked');
      log.warn(`${messageOf(error)} ${revoked ? 'It goes on serving, unmanaged.' : 'Will try again.'}`);
      await pause(revoked ? 15 * MINUTE : Math.min(2 ** failures * 250, 30 * SECOND), stop);
    }
  }
});
