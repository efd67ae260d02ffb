/** The proxy's own worker. Nothing that serves clients depends on it. */
import { readFile } from 'node:fs/promises';
import { proxyActivities } from '../../activities/proxy';
import { unlessMissing, writeAtomically } from '../../adapters/files';
import type { Log } from '../../adapters/log';
import { createCsr, newPrivateKey } from '../../adapters/pki/keys';
import { Downloads } from '../../adapters/site/downloads';
import { workShift } from '../../adapters/site/edge-worker';
import { withGateway } from '../../adapters/site/gateway-client';
import { installRuntime } from '../../adapters/temporal/worker-runtime';
import { firstOf, pause } from '../../adapters/waiting';
import { hasCode, messageOf } from '../../model/errors';
import { enrolmentReply, PROXY_IDENTITY_LIFETIME } from '../../model/gateway';
import { idOf } from '../../model/names';
import { PROXY_CHECK_IN_INTERVAL } from '../../model/proxy-status';
import { MINUTE, SECOND } from '../../model/quantities';
import { BootSync } from '../../proxy/boot/sync';
import { Trees } from '../../proxy/boot/trees';
import type { WorkerSettings } from '../../proxy/configuration';
import { BOOT_DIRECTORY, FILES } from '../../proxy/layout';
import { runService } from './service';

/** The key lasts as long as the container runs, and so tells the gateway a new container from an old one. */
async function containerKey(): Promise<string> {
  const key = (await unlessMissing(readFile(FILES.identityKey, 'utf8'))) ?? (await newPrivateKey());
  await writeAtomically(FILES.identityKey, key);
  return key;
}

async function work(
  { fqdn, gateway: access, httpProxy }: WorkerSettings,
  boot: BootSync | undefined,
  log: Log,
  end: AbortSignal,
): Promise<void> {
  const [key, route] = [await containerKey(), { root: access.ca_crt, httpProxy }];
  const enrolment = {
    identity: access.identity,
    key: access.enrolment_key,
    csr: createCsr(key, fqdn.slice(0, 64)),
  };
  const { certificate } = await withGateway(access.addresses, route, (gateway) =>
    gateway.post('/v1/proxy-enrolment', enrolment, enrolmentReply, end),
  );
  await withGateway(access.addresses, { ...route, certificate, key }, async (gateway) => {
    const link = { gateway, downloads: new Downloads(gateway, log) };
    const activities = proxyActivities(link, boot);
    const shift = {
      ...{ gateway, activities, taskQueue: idOf({ kind: 'proxy', name: fqdn }) },
      checkIn: () => activities.checkIn(),
      checkInEvery: PROXY_CHECK_IN_INTERVAL,
      onReady: () => {
        log.info(`Managed through ${gateway.address}`);
      },
    };
    const renewal = AbortSignal.timeout((PROXY_IDENTITY_LIFETIME * 2) / 3);
    const over = new AbortController();
    const keepingUp = boot?.keepUp(link, over.signal);
    try {
      await firstOf(end, [(signal) => workShift(shift, log, AbortSignal.any([signal, renewal]))]);
    } finally {
      over.abort();
      await Promise.allSettled([keepingUp, link.downloads.close()]);
    }
  });
}

runService(async (settings: WorkerSettings, log, stop) => {
  installRuntime(log);
  const boot = settings.boot && new BootSync(settings.boot, new Trees(BOOT_DIRECTORY), log);
  void boot?.dropExpired(stop);

  for (let failures = 0; !stop.aborted; failures++) {
    try {
      await work(settings, boot, log, stop);
      failures = 0;
    } catch (error) {
      const shutOut = hasCode(error, 'Revoked');
      log.warn(`${messageOf(error)} ${shutOut ? 'It goes on serving, unmanaged.' : 'Will try again.'}`);
      await pause(shutOut ? 15 * MINUTE : Math.min(2 ** failures * 250, 30 * SECOND), stop);
    }
  }
});
