import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { Engine } from '../../adapters/engine/engine';
import { startWorkerIfStopped, tryToken } from '../../adapters/engine/worker-container';
import { unlessMissing } from '../../adapters/system/files';
import { pause } from '../../adapters/system/waiting';
import { readIdentity } from '../../model/certificates/identity';
import { attempt } from '../../model/errors';
import { CERTIFICATES_DIRECTORY, WORKER_CONTAINER } from '../../model/sites/engine';
import { SECOND } from '../../model/values/quantities';
import { IDENTITY_FILE, type NodeIdentity } from '../join/certificates-volume';
import { BOOTSTRAP_SECRET } from './swarm/services';

/** Runs once on a swarm node, as a service's task. It reports to the manager through its one line of output. */
export async function runBootstrapTask(engine: Engine, image: string, stop: AbortSignal): Promise<void> {
  // The global service may be starting the worker at this very moment.
  await startWorkerIfStopped(engine, image).catch(() =>
    pause(2 * SECOND).then(() => startWorkerIfStopped(engine, image)),
  );
  const token = await unlessMissing(readFile(`/run/secrets/${BOOTSTRAP_SECRET}`, 'utf8'));
  const refusal = token === undefined ? undefined : await tryToken(engine, token, stop);

  const file = await engine.readSmallFile(WORKER_CONTAINER, `${CERTIFICATES_DIRECTORY}/${IDENTITY_FILE}`);
  const certificate = attempt(
    () => new X509Certificate((JSON.parse(String(file)) as NodeIdentity).certificate),
  );
  console.log(JSON.stringify({ identity: readIdentity(certificate?.subjectAltName ?? ''), refusal }));
}
