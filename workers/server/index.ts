import { Client } from '@temporalio/client';
import { NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { mkdir, readFile, rm } from 'node:fs/promises';
import { Server as HttpsServer } from 'node:https';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { lock } from 'proper-lockfile';
import { controlActivities } from '../../activities/control';
import { records } from '../../adapters/store/object-kinds';
import type { DataDirectory } from '../../adapters/system/data-directory';
import { DIST } from '../../adapters/system/installation';
import { createLog, type Log } from '../../adapters/system/log';
import { OpenIdProvider } from '../../adapters/system/openid-provider';
import { notifyReady } from '../../adapters/system/systemd';
import { fired } from '../../adapters/system/waiting';
import { awaitedSites } from '../../adapters/temporal/awaited-sites';
import { connectionTo, prepareNamespace, setRetention } from '../../adapters/temporal/connection';
import { ConnectionPool } from '../../adapters/temporal/connection-pool';
import { HISTORY_RETENTION } from '../../adapters/temporal/embedded';
import { PendingInputs } from '../../adapters/temporal/inputs';
import { longRunning } from '../../adapters/temporal/long-running';
import { Operations } from '../../adapters/temporal/operations';
import { restartOutdated } from '../../adapters/temporal/outdated';
import { COMMON_WORKER_OPTIONS, installRuntime } from '../../adapters/temporal/worker-runtime';
import { startGateway } from '../../api/gateway';
import { publishJoinScript } from '../../api/gateway/join-script';
import { createApi } from '../../api/operator';
import { BeachheadError, hasCode } from '../../model/errors';
import { ON_HOLD } from '../../model/fleet/restore';
import { CONTROL_QUEUE } from '../../model/operations/ids';
import { underRecordedNames } from '../../model/operations/recorded-names';
import type { Settings } from '../../model/settings';
import { splitHostPort } from '../../model/values/addresses';
import { millisecondsOf, SECOND } from '../../model/values/quantities';
import { Listeners } from '../../services/certificates/listeners';
import { CertificateRegister } from '../../services/certificates/register';
import { Webhook } from '../../services/certificates/webhook';
import { DamageFinder } from '../../services/fleet/damage';
import { Doctor } from '../../services/fleet/doctor';
import { Overview } from '../../services/fleet/overview';
import { Uplinks } from '../../services/fleet/uplinks';
import { EventLog } from '../../services/health/event-log';
import { HealthWatcher } from '../../services/health/watcher';
import { Tunnels } from '../../services/nodes/access/tunnels';
import { JoinTokens } from '../../services/nodes/join-tokens';
import { ProxyPlanner } from '../../services/proxies/planner';
import { ProxyRevisions } from '../../services/proxies/revisions';
import { KnownSites } from '../../services/sites/known-sites';
import { Presence } from '../../services/sites/presence';
import { planAddresses } from './addresses';
import { scheduledBackups } from './backup-plan';
import { openFleet } from './first-start';
import { parentDefaults, reconcileSchedules, restoreBackupSchedules, webhookIn } from './schedules';
import { planTemporal, type Defer } from './temporal';

/** What the server says once it is ready. */
export interface ServerInfo {
  api: string;
  gateway: string[];
  temporal: string;
  temporalUi: string | undefined;
  store: string;
  data: string;
  tokenFile: string;
  fleetCa: string;
  firstStart: boolean;
}

/** Runs the API, the control worker and the gateway until `stop` fires, then drains them. */
export async function runServer(
  data: DataDirectory,
  settings: Settings,
  stop: AbortSignal,
  onReady: (info: ServerInfo) => void,
): Promise<void> {
  // On a large machine, V8 lets a heap grow to four times what is live before it collects.
  setFlagsFromString('--heap-growing-percent=30');
  const log = createLog(settings.logLevel);
  installRuntime(log);
  // A runtime that no worker has used would otherwise keep the process alive after a failed start.
  const runtime = Runtime.instance();
  const cleanups: (() => Promise<unknown>)[] = [() => runtime.shutdown()];
  try {
    const { info, working } = await start(data, settings, log, (cleanup) => cleanups.unshift(cleanup));
    onReady(info);
    await notifyReady().catch((error: unknown) => {
      log.warn({ err: error }, 'Could not tell systemd that the server is ready');
    });
    await Promise.race([fired(stop), working]);
    log.info('Draining');
  } finally {
    for (const cleanup of cleanups) {
      await cleanup().catch((error: unknown) => {
        log.warn({ err: error }, 'A part did not stop cleanly');
      });
    }
  }
}

async function start(
  data: DataDirectory,
  settings: Settings,
  log: Log,
  defer: Defer,
): Promise<{ info: ServerInfo; working: Promise<void> }> {
  defer(await lockDataDirectory(data, log));
  const addresses = await planAddresses(settings);
  const { gateways } = addresses;
  const defaults = await parentDefaults(settings.parent);
  const provider = await OpenIdProvider.from(settings.oidc, addresses.apiUrl);
  const webhook = await webhookIn(settings, 'certificates');
  const alerting = {
    webhook: await webhookIn(settings, 'health'),
    gather: millisecondsOf(settings.health.gather),
  };
  const startTemporal = await planTemporal(data, settings.temporal, addresses.apiUrl);
  const { fleet, firstStart } = await openFleet(data, settings);
  defer(() => fleet.listings.save());
  const backups = await scheduledBackups(data, settings, fleet);

  const { namespace } = settings.temporal;
  const temporal = await startTemporal({ fleet, log }, defer);
  const { access } = temporal;
  const connection = connectionTo(access, namespace, { retries: true });
  const pool = new ConnectionPool(() => connectionTo(access, namespace, { retries: false }));
  defer(() => Promise.all([connection.close(), pool.close()]));
  await prepareNamespace(connection, namespace);
  const embedded = settings.temporal.address === undefined;
  if (embedded) await setRetention(connection, namespace, HISTORY_RETENTION);

  const client = new Client({ connection, namespace });
  await reconcileSchedules(client, settings, { fleet, backups, log });

  const planner = new ProxyPlanner(fleet, defaults);
  const names = { gateway: gateways.map((address) => splitHostPort(address).host), api: addresses.apiNames };
  const listeners = new Listeners(fleet, names, log);
  const operations = new Operations(client, temporal.uiUrl);
  const uplinks = new Uplinks(fleet, gateways);
  const presence = new Presence(fleet, log, addresses.peer);
  const overview = new Overview({ fleet, uplinks, presence, backups });
  const damage = new DamageFinder(fleet, [records(new EventLog(fleet.store).batches)]);
  const parts = {
    fleet,
    log,
    planner,
    listeners,
    operations,
    pendingInputs: new PendingInputs(client),
    joinTokens: new JoinTokens(fleet, gateways),
    revisions: new ProxyRevisions(fleet, planner, gateways),
    register: new CertificateRegister(fleet, names, gateways),
    uplinks,
    presence,
    knownSites: new KnownSites(fleet),
    tunnels: new Tunnels(fleet, presence, log),
    backups,
    damage,
    overview,
    watcher: new HealthWatcher(
      { fleet, overview, damage, log },
      (before) => longRunning(client, before),
      alerting,
    ),
    webhook: webhook && new Webhook(fleet.store, webhook),
  };

  await restoreBackupSchedules(fleet, parts.operations);

  const workflowBundle = { codePath: join(DIST, 'workflow-bundle.js') };
  await restartOutdated(client, workflowBundle, log);
  if (await fleet.hold.current()) log.warn(ON_HOLD);

  await presence.look();
  const stopping = new AbortController();
  const following = Promise.all([
    presence.run(() => awaitedSites(client), stopping.signal),
    parts.knownSites.follow(stopping.signal),
  ]);
  defer(() => {
    stopping.abort();
    return following;
  });

  const native = await NativeConnection.connect(access);
  defer(() => native.close());
  const worker = await Worker.create({
    ...COMMON_WORKER_OPTIONS,
    connection: native,
    namespace,
    taskQueue: CONTROL_QUEUE,
    workflowBundle,
    activities: underRecordedNames(controlActivities(parts)),
    sinks: {
      sites: {
        wake: {
          fn: (_, queue: string) => {
            presence.wake(queue);
          },
        },
      },
    },
    // With the SDK's default, many waiting joins would fill the heap. Evicted workflows are replayed when they wake.
    maxCachedWorkflows: 200,
    // After a crash, each workflow waits this long for the dead worker before another takes it up.
    stickyQueueScheduleToStartTimeout: 3 * SECOND,
  });
  const working = worker.run();
  defer(async () => {
    if (worker.getState() === 'RUNNING') worker.shutdown();
    await working;
  });

  const gatewayTls = await listeners.first('gateway');
  const gateway = await startGateway(
    { ...parts, temporal: { pool, namespace } },
    gatewayTls,
    addresses.gateway,
  );
  defer(gateway.close);
  listeners.add('gateway', gateway.server, gatewayTls);

  const joinScriptDigest = await publishJoinScript(fleet.store, await readFile(join(DIST, 'join.sh')));
  const uploadFolder = data.file('uploads');
  await rm(uploadFolder, { recursive: true, force: true });
  const apiTls = addresses.apiNames && (await listeners.first('api'));
  const doctor = new Doctor(parts, {
    gateways,
    temporal: temporal.address,
    embedded,
  });
  const api = await createApi(
    { ...parts, joinScriptDigest, uploadFolder, doctor, provider, temporalUi: temporal.ui },
    apiTls,
  );
  await api.listen(addresses.api);
  defer(async () => {
    const deadline = setTimeout(() => {
      api.server.closeAllConnections();
    }, 10 * SECOND);
    await api.close();
    clearTimeout(deadline);
  });
  defer(() => parts.tunnels.close());

  if (apiTls && api.server instanceof HttpsServer) listeners.add('api', api.server, apiTls);
  defer(listeners.follow(() => presence.hasLivePeers()));

  const fleetCa = (await fleet.authorities.read()).fleet;
  await data.writeConnection({ url: addresses.localApiUrl, ca: apiTls && fleetCa.certificate });

  const info = {
    api: addresses.apiUrl,
    gateway: gateways,
    temporal: temporal.address,
    temporalUi: temporal.uiUrl,
    store: fleet.store.location,
    data: data.path,
    tokenFile: data.file('api-token'),
    fleetCa: fleetCa.fingerprint,
    firstStart,
  };
  return { info, working };
}

/** Locks the data directory, or two servers would run two Temporals on one database. Returns the unlock function. */
async function lockDataDirectory(data: DataDirectory, log: Log): Promise<() => Promise<void>> {
  await mkdir(data.path, { recursive: true, mode: 0o700 });
  try {
    // The retries outlast the lock of a server that was killed.
    return await lock(data.path, {
      lockfilePath: join(data.path, 'server.lock'),
      stale: 5 * SECOND,
      update: SECOND,
      retries: { retries: 14, factor: 1, minTimeout: 500 },
      onCompromised: (error) => {
        log.warn(`Lost the lock on ${data.path}: ${error.message}`);
      },
    });
  } catch (error) {
    if (!hasCode(error, 'ELOCKED')) throw error;
    throw new BeachheadError(
      'Misconfigured',
      `Another server is using ${data.path}. Stop it, or give this one its own --data.`,
    );
  }
}
