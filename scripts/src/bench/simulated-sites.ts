/**
 * A process that is many sites: one for each join token on its standard input. Their identities, their calls to the
 * gateway and their Temporal workers are the product's. They have no engine and no nginx.
 */
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { z } from 'zod';
import { unpackTarball } from '../../../adapters/formats/archive';
import { parseYamlAs } from '../../../adapters/formats/yaml-file';
import { GatewayClient } from '../../../adapters/gateway/client';
import { Downloads } from '../../../adapters/gateway/downloads';
import { OutageLog } from '../../../adapters/gateway/outage-log';
import { SiteIdentity, type IdentitySource } from '../../../adapters/gateway/site-identity';
import { Uplink } from '../../../adapters/gateway/uplink';
import { runWorkerSession, type WorkerSession } from '../../../adapters/gateway/worker-session';
import { createLog } from '../../../adapters/system/log';
import { pollFor } from '../../../adapters/system/waiting';
import { startSdkWorker } from '../../../adapters/temporal/site-worker';
import { installRuntime } from '../../../adapters/temporal/worker-runtime';
import { hasCode, messageOf } from '../../../model/errors';
import { parseToken } from '../../../model/nodes/join-token';
import { CHECK_IN_INTERVAL } from '../../../model/nodes/contact';
import { beachheadYaml, gatewayAccess, type GatewayAccess } from '../../../model/proxies/files';
import { NO_COUNTS, PROXY_CHECK_IN_INTERVAL } from '../../../model/proxies/status';
import type { Deployment, Route } from '../../../model/sites/engine';
import { enrolmentReply, tlsUpdate } from '../../../model/sites/gateway';
import { AWAKE_FOR } from '../../../model/sites/standby';
import { SECOND } from '../../../model/values/quantities';
import { VERSION } from '../../../model/version';
import { CertificatesVolume } from '../../../node/join/certificates-volume';
import { identityOfNode, redeem } from '../../../node/join/enrolment';
import { runToExit } from '../../../workers/entry';

const log = createLog('error');
const NEVER = new AbortController().signal;
setMaxListeners(0, NEVER);

async function startNode(text: string, folder: string): Promise<void> {
  const token = parseToken(text);
  if (!token) throw new Error('A line of input is no join token.');
  const volume = new CertificatesVolume(join(folder, token.node));
  await mkdir(volume.directory);
  await withRetries(() => redeem(token, volume, NEVER));
  const held = await volume.readIdentity();
  if (!held) throw new Error(`${token.node} has kept no identity.`);

  const identity = identityOfNode(held, volume, log);
  const downloads = new Downloads(identity.gateway, log);
  const checkIn = (): Promise<unknown> =>
    identity.gateway.post('/v1/check-in', { version: VERSION, proxies: [] }, z.unknown());
  let staged: unknown;
  const activities = {
    clearLeftovers: (): Promise<string[]> => checkIn().then(() => []),
    checkPorts: (): undefined => undefined,
    fetchImage: (): undefined => undefined,
    async stageTarball(deployment: Deployment): Promise<Route> {
      const { tarball, route } = await downloads.tarball(deployment.fqdn, deployment.tarball, NEVER);
      const ours = (await unpackTarball(tarball)).find(({ name }) => name === 'beachhead.yaml');
      staged = parseYamlAs(beachheadYaml, Buffer.from(ours?.content ?? ''), 'beachhead.yaml').gateway;
      return route;
    },
    startProxy: ({ fqdn }: Deployment): Promise<string[]> =>
      startProxy(fqdn, gatewayAccess.parse(staged)).then(() => []),
  };
  await keepWorking({
    identity,
    activities,
    checkIn,
    checkInEvery: CHECK_IN_INTERVAL,
    taskQueue: `node/${held.node}`,
  });
}

async function startProxy(fqdn: string, access: GatewayAccess): Promise<void> {
  const gateway = new GatewayClient(access.addresses, { root: access.ca_crt });
  const claim = { identity: access.identity, key: access.enrolment_key, container: randomUUID() };
  const source: IdentitySource = {
    request: (csr) => gateway.post('/v1/proxy-enrolment', { ...claim, csr }, enrolmentReply),
    save: () => Promise.resolve(),
  };
  const identity = new SiteIdentity(gateway, source, log);
  await withRetries(() => identity.renew(undefined));

  let presents: string | undefined;
  const presentCertificate = async ({ fingerprint }: { fingerprint?: string }): Promise<void> => {
    const { certificate } = await gateway.post('/v1/proxy-tls', { presents, wants: fingerprint }, tlsUpdate);
    if (!certificate) return;
    presents = certificate.pem;
    await presentCertificate({ fingerprint });
  };
  const report = {
    ledger: claim.container,
    counters: NO_COUNTS,
    cache: { usedBytes: 0, files: 0 },
    parent: { reachable: true },
    clients: [],
    version: VERSION,
    problems: [],
  };
  const checkIn = (): Promise<unknown> =>
    presentCertificate({}).then(() => gateway.post('/v1/proxy-check-in', report, z.unknown()));
  await keepWorking({
    identity,
    activities: { presentCertificate, checkIn: (): Promise<undefined> => checkIn().then(() => undefined) },
    checkIn,
    checkInEvery: PROXY_CHECK_IN_INTERVAL,
    taskQueue: `proxy/${fqdn}`,
  });
}

/** Resolves once the worker polls. */
function keepWorking(
  session: Omit<WorkerSession, 'onReady' | 'uplink' | 'hasNews' | 'awakeFor' | 'startWorker'>,
): Promise<void> {
  const activities = {
    ...session.activities,
    answer: (): undefined => undefined,
    renewIdentity: ({ replaces }: { replaces?: string }): Promise<void> => session.identity.renew(replaces),
  };
  const { gateway } = session.identity;
  const uplink = new Uplink(gateway, { gateways: gateway.addresses }, () => Promise.resolve(), log);
  const outages = new OutageLog(log, { codes: [], advice: '' });
  const idle = {
    awakeFor: AWAKE_FOR,
    startWorker: startSdkWorker,
    hasNews: (): Promise<boolean> => Promise.resolve(false),
  };
  return new Promise(
    (onReady) =>
      void withRetries(() =>
        runWorkerSession({ ...session, ...idle, uplink, activities, onReady }, outages, NEVER),
      ),
  );
}

/** Retries while the server is busy or down, as a site's worker does. */
async function withRetries(work: () => Promise<unknown>): Promise<void> {
  const once = (): Promise<true | undefined> =>
    work().then(
      () => true,
      (error: unknown) => {
        if (hasCode(error, 'SecretInvalid', 'SecretExpired', 'Revoked')) throw error;
        log.error(messageOf(error));
        return undefined;
      },
    );
  await pollFor(once, 5 * SECOND);
}

runToExit(async () => {
  installRuntime(log);
  // A site that cannot start ends the process, by its rejection.
  for await (const line of createInterface(process.stdin)) void startNode(line, process.argv[2] ?? '');
});
