/**
 * A process that is many sites: one for each line of `SiteSecrets` on its standard input. It writes a line when one has
 * checked in. Their calls to the gateway and their Temporal workers are the product's. They have no engine and no nginx.
 */
import { setMaxListeners } from 'node:events';
import { createInterface } from 'node:readline';
import tls from 'node:tls';
import { z } from 'zod';
import { GatewayClient } from '../../../adapters/gateway/client';
import { OutageLog } from '../../../adapters/gateway/outage-log';
import { SiteIdentity, type IdentitySource } from '../../../adapters/gateway/site-identity';
import type { StartWorker, TaskWorker } from '../../../adapters/gateway/task-worker';
import { Uplink } from '../../../adapters/gateway/uplink';
import { repeatSessions, runWorkerSession } from '../../../adapters/gateway/worker-session';
import { createLog } from '../../../adapters/system/log';
import { startSdkWorker } from '../../../adapters/temporal/site-worker';
import { installRuntime } from '../../../adapters/temporal/worker-runtime';
import { checkInReply, revocationList, type ListVersion } from '../../../model/nodes/check-in';
import { CHECK_IN_INTERVAL } from '../../../model/nodes/contact';
import { NO_COUNTS, PROXY_CHECK_IN_INTERVAL } from '../../../model/proxies/status';
import { enrolmentReply, tlsUpdate } from '../../../model/sites/gateway';
import { AWAKE_FOR, routineDelay } from '../../../model/sites/standby';
import { idOf, type Fqdn } from '../../../model/values/names';
import { VERSION } from '../../../model/version';
import { runToExit } from '../../../workers/entry';
import type { SiteSecrets } from './site-records';

interface Role {
  checkIn: () => Promise<unknown>;
  checkInEvery: number;
  request: IdentitySource['request'];
}

const MOST_AWAKE = 50;

// As in the images. A machine's OpenSSL may prefer P-384, which triples the cost of a handshake.
tls.DEFAULT_ECDH_CURVE = 'X25519:P-256';

const log = createLog('error');
let awake = 0;
const NEVER = new AbortController().signal;
setMaxListeners(0, NEVER);

function nodeRole(gateway: GatewayClient, { proxy }: SiteSecrets): Role {
  let list: ListVersion | null = null;
  let copy: string | undefined;
  const checkIn = async (): Promise<void> => {
    const found = {
      fqdn: proxy.name,
      incarnations: [proxy.incarnation],
      copy,
      seen: { condition: 'serving' },
    };
    const report = { version: VERSION, time: Date.now(), proxies: [found], revocationList: list };
    const reply = await gateway.post('/v1/check-in', report, checkInReply);
    copy = reply.copies?.[proxy.name as Fqdn]?.digest ?? copy;
    if (reply.revocationList === 'download')
      list = revocationList.parse(await (await gateway.send('/v1/revocation-list')).body.json()).version;
  };
  return {
    checkIn,
    checkInEvery: CHECK_IN_INTERVAL,
    request: (csr) => gateway.post('/v1/identity/renewal', { csr }, enrolmentReply),
  };
}

function proxyRole(gateway: GatewayClient, { proxy }: SiteSecrets): Role {
  const claim = { identity: proxy.uri, key: proxy.enrolmentKey, container: proxy.container };
  const report = {
    ledger: claim.container,
    counters: NO_COUNTS,
    cache: { usedBytes: 0, files: 0 },
    parent: { reachable: true },
    clients: [],
    version: VERSION,
    problems: [],
  };
  const checkIn = async (): Promise<void> => {
    await gateway.post('/v1/proxy-tls', { presents: proxy.presents }, tlsUpdate);
    await gateway.post('/v1/proxy-check-in', report, z.unknown());
  };
  return {
    checkIn,
    checkInEvery: PROXY_CHECK_IN_INTERVAL,
    request: (csr) => gateway.post('/v1/proxy-enrolment', { ...claim, csr }, enrolmentReply),
  };
}

/** Resolves once it has checked in. */
function keepWorking(kind: 'node' | 'proxy', site: SiteSecrets): Promise<void> {
  const { gateways, root, key } = site;
  const gateway = new GatewayClient(gateways, { root, key, certificate: site[kind].certificate });
  const { checkIn, checkInEvery, request } = (kind === 'node' ? nodeRole : proxyRole)(gateway, site);
  const save = (): Promise<void> => Promise.resolve();
  const identity = new SiteIdentity(gateway, { request, save }, log);
  const outages = new OutageLog(log, { codes: [], advice: '' });
  const session = {
    identity,
    checkIn,
    checkInEvery,
    taskQueue: idOf(site[kind]),
    uplink: new Uplink(gateway, { gateways }, save, log),
    activities: {
      checkIn,
      answer: (): undefined => undefined,
      renewIdentity: ({ replaces }: { replaces?: string }): Promise<void> => identity.renew(replaces),
    },
    awakeFor: AWAKE_FOR,
    startWorker: exceptAtFirst(startOneOfFew),
    // No routine check-in would be due for hours, so news comes as often as those do in a fleet that has run for long.
    hasNews: (): Promise<boolean> => Promise.resolve(Math.random() < checkInEvery / routineDelay(0.5)),
  };
  return new Promise(
    (onReady) =>
      void repeatSessions(() => runWorkerSession({ ...session, onReady }, outages, NEVER), outages, NEVER),
  );
}

/** A worker polls for a minute when it starts, and one machine cannot hold thousands of the SDK's at once. */
function exceptAtFirst(start: StartWorker): StartWorker {
  let next: StartWorker = () => {
    next = start;
    const worker: TaskWorker = { ended: Promise.resolve(), reconnect: () => Promise.resolve(), stop() {} };
    worker.ended = new Promise((resolve) => (worker.stop = resolve));
    return Promise.resolve(worker);
  };
  return (plan, user) => next(plan, user);
}

/** Ends the benchmark if a fault wakes the whole fleet, whose workers would use up the machine's memory. */
async function startOneOfFew(...args: Parameters<StartWorker>): Promise<TaskWorker> {
  if (++awake > MOST_AWAKE) {
    log.error(`More than ${MOST_AWAKE} of one process's sites are awake at once.`);
    process.exit(1);
  }
  const starting = startSdkWorker(...args);
  void starting
    .then(({ ended }) => ended)
    .catch(() => undefined)
    .finally(() => (awake -= 1));
  return starting;
}

runToExit(async () => {
  installRuntime(log);
  for await (const line of createInterface(process.stdin)) {
    const site = JSON.parse(line) as SiteSecrets;
    await Promise.all([keepWorking('node', site), keepWorking('proxy', site)]);
    console.log(site.node.name);
  }
});
