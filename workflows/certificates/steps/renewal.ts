import { CancellationScope, isCancellation, patched, workflowInfo } from '@temporalio/workflow';
import {
  isIdentity,
  type CertificateRef,
  type Job,
  type Outcome,
  type ServerRole,
} from '../../../model/certificates/requests';
import { BeachheadError } from '../../../model/errors';
import type { RenewalDraft } from '../../../model/proxies/drafts';
import type { Fqdn, Subject } from '../../../model/values/names';
import { DAY, MINUTE } from '../../../model/values/quantities';
import { renewCluster } from '../../clusters/steps/renewal';
import { isNoAnswer, reasonOf } from '../../lib/failures';
import { holding, unlessBusy } from '../../lib/lock';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';
import { callSite, type Bounded } from '../../lib/site-calls';
import { commit } from '../../proxies/steps/revisions';
import { present } from './presenting';

/** A sweep's renewal waits in an offline site's queue, so that a site which is seldom online still gets it. */
const QUEUED_FOR_A_DAY: Bounded = { within: DAY, offlineAfter: DAY, attemptWithin: 5 * MINUTE };

const NOT_NEEDED = 'it has been renewed, revoked or removed meanwhile';

/**
 * Who started a renewal, which decides what it waits for:
 * - `background`: a sweep that does not wait for it. It waits up to a day for an offline site.
 * - `awaited`: a sweep that waits for it. It waits neither for an offline site nor for a lock.
 * - `manual`: an operator. It does not wait for an offline site, but does wait for a cluster's lock.
 */
export type RenewalMode = 'background' | 'awaited' | 'manual';

/** A failed renewal does not throw. It is recorded, sent to the webhook, and returned as an outcome. */
export async function renew(run: Runbook, task: Job, mode: RenewalMode): Promise<Outcome> {
  const ref = { role: task.role, name: task.name };
  try {
    const state = await attemptRenewal(run, task, mode);
    if (state === 'renewed' && task.reason !== 'roots')
      await serverSteps('Record the renewal').recordRenewal(ref);
    return { ...ref, state };
  } catch (error) {
    if (isCancellation(error)) throw error;
    const reason = reasonOf(error);
    await serverSteps('Record the failure').recordRenewal({ ...ref, failure: reason });
    await alert(run, [ref]);
    return { ...ref, state: 'failed', reason };
  }
}

/** Returns warnings. A webhook that is down stops no renewal, and the next sweep tries it again. */
export function alert(run: Runbook, about: CertificateRef[]): Promise<string[]> {
  const threeAttempts = { retry: { maximumAttempts: 3 } };
  return run
    .onServer(
      'Tell the webhook, if there is one',
      async (server, { endAs }) => {
        if ((await server.sendAlerts({ about })) === 'no webhook') endAs('skipped', 'there is none');
      },
      threeAttempts,
    )
    .then(
      () => [],
      (error: unknown) => [reasonOf(error)],
    );
}

async function attemptRenewal(run: Runbook, task: Job, mode: RenewalMode): Promise<Outcome['state']> {
  const { role, name, replaces } = task;
  if (isIdentity(role)) return renewIdentity(run, task, mode);
  if (role === 'proxy' && patched('interim-certificates')) {
    const state = await unlessBusy({ kind: role, name }, () => renewServing(run, task));
    return state === 'busy' ? renewInterim(run, task) : state;
  }
  // A cluster's renewal restarts its control planes, which is not safe beside another change of the cluster.
  if (role === 'proxy' || role === 'cluster') {
    const subject = { kind: role, name };
    const body = (): Promise<Outcome['state']> => (role === 'proxy' ? renewServing : renewCluster)(run, task);
    return mode === 'manual' ? holding(run, subject, 'wait', body) : unlessBusy(subject, body);
  }
  await run.onServer(`Issue the ${role}'s certificate, and prove it by a handshake`, (server) =>
    server.renewServerCertificate({ role: role as ServerRole, replaces }),
  );
  return 'renewed';
}

/** Renewing an identity changes no record, so it takes no lock. The key is made on the site, and stays there. */
function renewIdentity(
  run: Runbook,
  { role, name, replaces }: Job,
  mode: RenewalMode,
): Promise<Outcome['state']> {
  const site = { kind: role === 'node' ? 'node' : 'proxy', name } as Subject;
  const label = `Have ${name} make a new key, and prove it at the gateway`;
  const renewWithin = (bounds: Bounded): Promise<void> =>
    callSite(site, label, bounds, (worker) => worker.renewIdentity({ replaces }));
  return run.step(label, async ({ endAs, waitFor }) => {
    try {
      await (mode === 'background'
        ? waitFor({ kind: 'site', name }, () => renewWithin(QUEUED_FOR_A_DAY))
        : renewWithin({ within: 5 * MINUTE }));
      return 'renewed';
    } catch (error) {
      if (!isNoAnswer(error)) throw error;
      endAs('failed', reasonOf(error));
      return 'offline';
    }
  });
}

/**
 * Renews a proxy's serving certificate. The caller holds the proxy's lock, so this does not wait for an offline proxy,
 * which fetches the certificate by itself when it reconnects.
 */
async function renewServing(run: Runbook, { name, reason, replaces }: Job): Promise<Outcome['state']> {
  const fqdn = name as Fqdn;
  const operation = workflowInfo().workflowId;
  const label =
    reason === 'roots'
      ? "Pack a tarball with the fleet's roots"
      : 'Issue a certificate, and pack a tarball with it';
  let draft: RenewalDraft | undefined;
  let state: Outcome['state'];
  try {
    draft = await run.onServer(label, async (server, { endAs }) => {
      const drafted = await server.draftRenewal({ fqdn, operation, reason, replaces });
      if (!drafted) endAs('skipped', NOT_NEEDED);
      return drafted;
    });
    if (!draft) return 'renewed';
    state = await deliver(run, fqdn, draft, draft.fingerprint !== undefined);
  } catch (error) {
    await CancellationScope.nonCancellable(() =>
      run.onServer('Undo: keep the old certificate', (server) => server.dropDraft({ fqdn, unsure: false })),
    );
    throw error;
  }
  await commit(run, fqdn, draft.deployed);
  return state;
}

/**
 * Renews a serving certificate without the proxy's lock, whose holder may wait for longer than the certificate lasts.
 */
async function renewInterim(run: Runbook, { name, reason, replaces }: Job): Promise<Outcome['state']> {
  const fqdn = name as Fqdn;
  const label = reason === 'roots' ? 'Read what it should present' : 'Issue a certificate';
  const interim = await run.onServer(label, async (server, { endAs }) => {
    const renewal = await server.issueInterimCertificate({ fqdn, reason, replaces });
    if (reason !== 'roots' && !renewal?.issued) endAs('skipped', NOT_NEEDED);
    return renewal;
  });
  if (!interim) return 'renewed';
  const { fingerprint, issued } = interim;
  try {
    return await deliver(run, fqdn, interim, issued);
  } catch (error) {
    if (issued)
      await CancellationScope.nonCancellable(() =>
        run.onServer('Undo: keep the old certificate', (server) =>
          server.dropInterimCertificate({ fqdn, fingerprint }),
        ),
      );
    throw error;
  }
}

/** Has the running container present the certificate. With `isNew`, fails if the container answers but cannot do so. */
async function deliver(
  run: Runbook,
  fqdn: Fqdn,
  { enrolled, fingerprint }: Pick<RenewalDraft, 'enrolled' | 'fingerprint'>,
  isNew: boolean,
): Promise<'renewed' | 'stored'> {
  if (!enrolled) return 'stored';
  const outcome = await present(
    run,
    fqdn,
    `Have ${fqdn} take it up, and prove it by a handshake`,
    fingerprint,
  );
  if (typeof outcome === 'object' && isNew) throw new BeachheadError('NotServing', outcome.unable);
  return outcome === 'presented' ? 'renewed' : 'stored';
}
