/** The cache process: it wires the parts together, and runs their periodic maintenance. */
import { once } from 'node:events';
import { chmod, readFile, rm } from 'node:fs/promises';
import { createServer, type RequestListener } from 'node:http';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { Dispatcher } from 'undici';
import { httpClient } from '../../adapters/system/http-client';
import type { Log } from '../../adapters/system/log';
import { Pacer } from '../../adapters/system/pacer';
import { pause } from '../../adapters/system/waiting';
import { messageOf } from '../../model/errors';
import { lackOfRoom } from '../../model/proxies/cache/disk-space';
import { wantedBy } from '../../model/proxies/cache/requests';
import type { Faults } from '../../model/proxies/status';
import type { ParentTrust } from '../../model/sites/gateway';
import { isLoopback } from '../../model/values/addresses';
import { HOUR, MINUTE, SECOND } from '../../model/values/quantities';
import type { CacheSettings } from '../configuration';
import { controlListener, type ControlHandlers } from '../control';
import { FILES } from '../layout';
import type { Mirror, MirrorParts } from '../registry/mirror';
import { ParentFiles } from '../tftp/parent-files';
import { TftpServer } from '../tftp/server';
import { parentCasOf } from '../tls/renewed';
import { AccessLog, type Access } from './access-log';
import { Authorisations } from './authorisations';
import { Cache } from './cache';
import { Checksums } from './checksums';
import { Fetcher } from './fetcher';
import { front } from './front';
import { ImageLinks } from './image-links';
import { changeParent, examineOldEntries, purge, revalidateOldPackages } from './maintenance';
import { connectedMinions } from './minions';
import { Parent } from './parent';
import { Relay } from './relay';
import { Revalidation } from './revalidation';
import { StateFile } from './state-file';
import { Store } from './store';
import { Transfers } from './transfers';
import { Upstream } from './upstream';
import { UsageCounters } from './usage-counters';
import { UyuniLogin } from './uyuni-login';
import { Verdicts } from './verdicts';
import { Verification } from './verification';
import { Warming } from './warming';

const SYSTEM_CAS = '/etc/ssl/certs/ca-certificates.crt';

/** The registry mirror is handed in, so that the bundle for a proxy with no registry can leave it out. */
export async function runCache(
  settings: CacheSettings,
  log: Log,
  stop: AbortSignal,
  mirrorOf?: (parts: MirrorParts) => Mirror,
): Promise<void> {
  const stateFile = new StateFile();
  const saved = stateFile.read();
  const sameParent = saved?.parent === settings.parent;
  const usage = new UsageCounters(saved?.ledger);
  const authorisations = new Authorisations(sameParent ? saved.verdicts : []);
  const save = (): Promise<void> =>
    stateFile.write({
      format: 1,
      parent: settings.parent,
      ledger: usage.toJSON(),
      verdicts: authorisations.toJSON(),
    });

  let renewedCas = settings.renewedCas ?? { parentCas: [], retiredCas: [] };
  const parent = new Parent(new URL(settings.parent), await clientFor(settings, renewedCas), log);
  const login =
    settings.systemId === undefined
      ? undefined
      : new UyuniLogin(parent, settings.fqdn, settings.systemId, log);
  const store = new Store(settings.capacity);
  const upstream = new Upstream(parent);
  const revalidation = new Revalidation(upstream);
  const checksums = new Checksums(store);
  const verification = new Verification(store, checksums, revalidation);
  const onFetched = (bytes: number): number => (usage.counters.fetchedBytes += bytes);
  const transfers = new Transfers(store, upstream, verification, onFetched, log);
  const { offline } = settings;
  const verdicts = new Verdicts({ store, authorisations, upstream, revalidation, transfers, offline });
  const fetcher = new Fetcher({ store, revalidation, verification, verdicts, transfers });
  const cache = new Cache({ store, parent, revalidation, checksums, verdicts, fetcher });
  const imageLinks = new ImageLinks({ parent, store, offline });
  const accessLog = new AccessLog((access) => {
    record(access, usage, store);
  });
  const recordMinions = async (): Promise<void> => {
    for (const address of settings.salt ? await connectedMinions() : []) usage.recordClient(address, true);
  };

  const loaded = store.load().then(() => (sameParent ? undefined : changeParent(store)));
  const mirror = mirrorOf?.({ settings, store, parent, authorisations, onFetched, loaded, log });
  // nginx starts once the socket exists, and must not serve the old parent's packages before they are unlinked.
  if (!sameParent) await loaded;
  await listen(
    FILES.cacheSocket,
    front({
      cache,
      imageLinks,
      relay: new Relay(parent, login, settings.fqdn),
      parent,
      upstream,
      authorisations,
      mirror,
      site: settings,
      loaded,
      log,
    }),
  );
  await loaded;
  const tftp =
    settings.tftp &&
    new TftpServer(settings.tftp.port, {
      files: new ParentFiles({ cache, store }, settings.tftp.redirection),
      usage,
      log,
    });
  // If another program has the port, the cache must still serve packages.
  await tftp?.listen().catch((error: unknown) => {
    log.warn(`TFTP cannot listen on every address: ${messageOf(error)}`);
  });

  const warming = { cache, store, imageLinks, mirror, pacer: new Pacer(), site: settings };
  const faults = (): Faults => ({
    uyuni: login?.problem,
    disk: lackOfRoom(store.limit, settings.capacity),
    registry: mirror?.problem,
  });
  const handlers: ControlHandlers = {
    survey: (job, signal) => new Warming(warming, job, signal).survey(),
    fill: (job, signal) => new Warming(warming, job, signal).fill(),
    pace: ({ bytes, rate }, signal) => warming.pacer.pace(bytes, rate, signal),
    purge: ({ path }) =>
      purge(store, (entry) =>
        [entry.path, ...(mirror?.pathsOf(entry) ?? [])].some((each) => `${each}/`.startsWith(`${path}/`)),
      ),
    trust: async (cas) => {
      if (!isDeepStrictEqual(cas, renewedCas)) parent.switchTo(await clientFor(settings, (renewedCas = cas)));
    },
    conditions: () => Promise.resolve({ parent: parent.state, faults: faults() }),
    report: async ({ since }) => {
      // The 300 ms pause lets nginx flush its buffered access log.
      await Promise.all([Promise.race([parent.probe(), pause(7 * SECOND)]), pause(300), recordMinions()]);
      accessLog.catchUp();
      return {
        ledger: usage.id,
        counters: usage.counters,
        cache: {
          usedBytes: store.usedBytes,
          files: store.all().filter(({ state }) => state === 'whole').length,
        },
        parent: parent.state,
        clients: usage.clientsSince(since),
        faults: faults(),
      };
    },
  };
  await listen(FILES.controlSocket, controlListener(handlers));

  const every = async (interval: number, task: () => unknown): Promise<void> => {
    while (!stop.aborted) {
      try {
        await task();
      } catch (error) {
        log.warn(messageOf(error));
      }
      await pause(interval, stop);
    }
  };
  void parent.watch(stop);
  examineOldEntries(store).catch((error: unknown) => {
    log.warn(messageOf(error));
  });
  await Promise.all([
    every(SECOND / 4, accessLog.catchUp.bind(accessLog)),
    every(2 * SECOND, store.shrink.bind(store)),
    every(5 * SECOND, save),
    every(MINUTE, recordMinions),
    every(MINUTE, () => login?.retryIfFailed()),
    every(10 * SECOND, () => mirror?.probeIfDue()),
    every(HOUR, revalidateOldPackages.bind(undefined, store)),
  ]);
  tftp?.close();
  accessLog.catchUp();
  await save();
}

async function clientFor(
  { parentCas, httpProxy, timeout }: CacheSettings,
  renewed: ParentTrust,
): Promise<Dispatcher> {
  const secureContext = createSecureContext({
    ca: [...parentCasOf(parentCas, renewed), await readFile(SYSTEM_CAS, 'utf8')],
  });
  const options = {
    connect: { secureContext, timeout: 6 * SECOND },
    headersTimeout: timeout,
    bodyTimeout: timeout,
  };
  return httpClient(options, httpProxy);
}

function record(
  { address, method, spelling, status, bytes, cacheStatus }: Access,
  usage: UsageCounters,
  store: Store,
): void {
  // The node's own probe of the proxy is not counted as a client.
  if (method !== 'HEAD' || !isLoopback(address)) usage.recordClient(address, false);
  if (cacheStatus === '-' || method !== 'GET' || status >= 400) return;
  usage.served(cacheStatus, bytes);
  store.touch(wantedBy(method, spelling, {})?.path ?? '');
}

async function listen(socket: string, listener: RequestListener): Promise<void> {
  await rm(socket, { force: true });
  // nginx faces the clients, so the limits and timeouts are its own.
  const server = createServer(
    { maxHeaderSize: 256 * 1024, requestTimeout: 0, keepAliveTimeout: 0 },
    listener,
  );
  await once(server.listen({ path: socket, backlog: 4096 }), 'listening');
  // Access is controlled by the mode of the socket's folder.
  await chmod(socket, 0o666);
}
