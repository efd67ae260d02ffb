/** The proxy's own worker. Nothing that serves clients depends on it. */
import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { proxyActivities, type ProxyParts } from '../../activities/proxy';
import { withGateway } from '../../adapters/gateway/client';
import { Downloads } from '../../adapters/gateway/downloads';
import { OutageLog } from '../../adapters/gateway/outage-log';
import { SiteIdentity, type IdentitySource } from '../../adapters/gateway/site-identity';
import { describeUplink, Uplink } from '../../adapters/gateway/uplink';
import { workerProcess } from '../../adapters/gateway/worker-process';
import { repeatSessions, runWorkerSession } from '../../adapters/gateway/worker-session';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import type { Log } from '../../adapters/system/log';
import { isOutageOf } from '../../model/errors';
import { PROXY_CHECK_IN_INTERVAL } from '../../model/proxies/status';
import { enrolmentReply } from '../../model/sites/gateway';
import { AWAKE_FOR } from '../../model/sites/standby';
import { idOf } from '../../model/values/names';
import { BootSync } from '../../proxy/boot/sync';
import { Trees } from '../../proxy/boot/trees';
import { checkInOnChange } from '../../proxy/conditions';
import type { WorkerSettings } from '../../proxy/configuration';
import { BOOT_DIRECTORY, FILES } from '../../proxy/layout';
import { ProxyReporter } from '../../proxy/reporter';
import { TlsUpdater } from '../../proxy/tls/updater';
import { UplinkFile } from '../../proxy/uplink-file';
import { runService } from './service';

/** An id that lasts while the container runs, by which the gateway tells a new container from a restarted worker. */
async function containerId(): Promise<string> {
  const id = (await unlessMissing(readFile(FILES.containerId, 'utf8'))) ?? randomUUID();
  await writeAtomically(FILES.containerId, id);
  return id;
}

async function work(
  settings: WorkerSettings,
  { tls, boot, outages, log }: Pick<ProxyParts, 'tls' | 'boot'> & { outages: OutageLog; log: Log },
  end: AbortSignal,
): Promise<void> {
  const { fqdn, gateway: access, httpProxy } = settings;
  const claim = { identity: access.identity, key: access.enrolment_key, container: await containerId() };
  const file = new UplinkFile(settings);
  const saved = await file.read();
  await withGateway(saved.gateways, { root: await tls.fleetRoot(), httpProxy }, async (gateway) => {
    const source: IdentitySource = {
      request: (csr) => gateway.post('/v1/proxy-enrolment', { ...claim, csr }, enrolmentReply, end),
      // The identity certificate is kept only in memory, since the enrolment key can get a new one at any time.
      save: ({ root }) => tls.keepFleetRoot(root),
    };
    const identity = new SiteIdentity(gateway, source, log);
    const uplink = new Uplink(gateway, saved, (state) => file.write(state), log);
    await uplink.withFailover(() => identity.renew(undefined), end);

    const link = { gateway, downloads: new Downloads(gateway, log) };
    const reporter = new ProxyReporter(gateway, tls, boot);
    const session = {
      identity,
      uplink,
      activities: proxyActivities({ link, identity, tls, boot, reporter }),
      taskQueue: idOf({ kind: 'proxy', name: fqdn }),
      awakeFor: AWAKE_FOR,
      startWorker: workerProcess(join(__dirname, 'poller.js')),
      checkIn: () => reporter.send(),
      hasNews: () => reporter.hasNews(),
      checkInEvery: PROXY_CHECK_IN_INTERVAL,
      onReady: () => {
        outages.ended(`Managed through ${describeUplink(gateway)}`);
      },
    };
    const over = new AbortController();
    const syncing = boot?.syncPeriodically(link, over.signal);
    const report = (): Promise<void> =>
      reporter.send().catch((error: unknown) => {
        // This may meet an outage minutes before the session's own check-in does.
        if (!over.signal.aborted && isOutageOf('gateway', error)) outages.failed(error);
        throw error;
      });
    const reporting = checkInOnChange(report, boot, over.signal);
    try {
      await runWorkerSession(session, outages, end);
    } finally {
      over.abort();
      await Promise.allSettled([syncing, reporting, link.downloads.close()]);
    }
  });
}

runService(async (settings: WorkerSettings, log, stop) => {
  const boot = settings.boot && new BootSync(settings.boot, new Trees(BOOT_DIRECTORY), log);
  void boot?.dropExpired(stop);
  const tls = new TlsUpdater(settings, log);
  const outages = new OutageLog(log, { codes: ['Revoked'], advice: 'It goes on serving, unmanaged.' });
  await repeatSessions(() => work(settings, { tls, boot, outages, log }, stop), outages, stop);
});
