/** The steps that onboarding, changing and replacing a proxy have in common. */
import { CancellationScope, deprecatePatch, isCancellation, workflowInfo } from '@temporalio/workflow';
import type { DraftRequest } from '../../../model/proxies/drafts';
import { awaitsCertificate, nextStepsFor } from '../../../model/proxies/plan';
import type { ProxyRequest } from '../../../model/proxies/record';
import { cleanUpReport, type Deployment, type Route } from '../../../model/sites/engine';
import type { Fqdn, NodeName } from '../../../model/values/names';
import type { ProxyResult, ProxyView } from '../../../model/views';
import { present } from '../../certificates/steps/presenting';
import { holding } from '../../lib/lock';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';
import { asNode, checked } from '../../lib/site-calls';
import { findFolder, refresh, stage, start, type Started, type StartMode } from './deployment';

const KEPT = 'it keeps the one that it has';

export function onboard(
  run: Runbook,
  request: ProxyRequest,
  mode: StartMode = 'fresh',
): Promise<ProxyResult> {
  const { fqdn } = request;
  return holding(run, { kind: 'proxy', name: fqdn }, 'wait', async () => {
    const { spec, existing } = await run.onServer('Validate the request', (server) =>
      server.planOnboarding(request),
    );
    if (!existing) return revise(run, { fqdn, spec }, mode);
    return { ...existing, changed: false, warnings: [], nextSteps: nextStepsFor(fqdn, spec) };
  });
}

/** Makes a new revision of a proxy current, or leaves the proxy as it was. The caller holds its lock. */
export async function revise(
  run: Runbook,
  input: Omit<DraftRequest, 'operation'>,
  mode: StartMode = 'fresh',
): Promise<ProxyResult & Started> {
  const { fqdn, spec, rekey = false } = input;
  const operation = workflowInfo().workflowId;
  // Rekeying is done for several proxies in one workflow, so its steps say which.
  const of = rekey ? ` (${fqdn})` : '';
  let onSite: Deployment | undefined;
  let tarballFrom: Route | undefined;
  let folder: string | undefined;
  let starting = false;
  let live: string | undefined;
  let started: Started = { warnings: [] };
  try {
    const opened = await run.onServer(`Write the proxy's record${of}`, (server) =>
      server.openDraft({ ...input, operation }),
    );
    if (spec.tls !== 'none' && !awaitsCertificate(spec)) {
      const verb = spec.tls === 'own' ? 'Take' : 'Issue';
      await run.onServer(`${verb} its certificate${of}`, async (server, { endAs }) => {
        if ((await server.issueCertificate({ fqdn })) === 'kept') endAs('skipped', KEPT);
      });
    }
    if (spec.uyuni)
      await run.onServer(`Get its system id from Uyuni${of}`, async (server, { endAs }) => {
        if ((await server.registerAtUyuni({ fqdn })) === 'kept') endAs('skipped', KEPT);
      });
    const deployment = await run.onServer(`Put its tarball in the store${of}`, (server) =>
      server.storeTarball({ fqdn }),
    );
    // With new keys there is no host to deploy on: the old one is distrusted, and no other has joined.
    onSite = rekey ? undefined : deployment;
    if (onSite) {
      tarballFrom = await stage(run, onSite, mode);
      onSite = await refresh(run, onSite);
      if (awaitsCertificate(spec)) folder = await findFolder(run, onSite);
    }
    if (opened !== 'first' && !rekey && spec.tls !== 'none') {
      // Histories of release 1 have this patch marker, and would not replay without this call.
      deprecatePatch('live-certificates');
      live = await serverSteps('Look for a new certificate').findLiveChange({ fqdn });
    }
    // If the container cannot load the certificate, its node replaces the container, or it catches up on reconnecting.
    if (live !== undefined)
      await present(run, fqdn, 'Present the new certificate, and prove it by a handshake', live);
    if (onSite) {
      starting = true;
      started = await start(run, onSite);
    }
  } catch (error) {
    // The node rolls back a start that fails. A start that is cancelled may still succeed on the node.
    await CancellationScope.nonCancellable(async () => {
      await undo(run, fqdn, onSite, starting && isCancellation(error));
      if (live !== undefined)
        await present(run, fqdn, 'Undo: present the old certificate').catch(() => undefined);
    });
    throw error;
  }
  const view = await commit(run, fqdn, onSite !== undefined, of);
  return { ...view, changed: true, tarballFrom, ...started, nextSteps: nextStepsFor(fqdn, spec, folder) };
}

/** Commits the draft. The node has changed by now, so the record is written even if the workflow is cancelled. */
export function commit(run: Runbook, fqdn: Fqdn, deployed: boolean, suffix = ''): Promise<ProxyView> {
  const input = { fqdn, deployed, operation: workflowInfo().workflowId };
  return CancellationScope.nonCancellable(() =>
    run.onServer(`Record the result${suffix}`, (server) => server.commitProxy(input)),
  );
}

/** Has a node drop the proxies that are no longer its own. Returns a warning if that must wait. */
export async function clearFrom(run: Runbook, node: NodeName): Promise<string[]> {
  const cleared = await run
    .ifOnline(asNode(node), `Clear it from ${node}`, (site) =>
      checked(cleanUpReport, site.clearLeftovers({})),
    )
    .catch(() => undefined);
  if (!cleared)
    return [`${node} has not removed the container yet. It will when it next reaches the server.`];
  for (const note of cleared.notes) run.say(`${node}: ${note}`);
  return cleared.warnings;
}

/** Revokes the identities of a distrusted node's proxies, and makes them new ones. Returns their names. */
export async function rekeyProxiesOf(
  run: Runbook,
  name: NodeName,
  placement: 'keep' | 'detach',
): Promise<Fqdn[]> {
  const rekeyed: Fqdn[] = [];
  for (const fqdn of await run.onServer("List the node's proxies", (server) =>
    server.listProxiesOn({ name }),
  )) {
    await holding(run, { kind: 'proxy', name: fqdn }, 'evict', async () => {
      const spec = (await run.onServer(`Read ${fqdn}`, (server) => server.findProxy({ fqdn })))?.spec;
      if (spec?.node !== name) return;
      await revise(run, {
        fqdn,
        spec: { ...spec, node: placement === 'keep' ? name : undefined },
        rekey: true,
      });
      rekeyed.push(fqdn);
    });
  }
  return rekeyed;
}

async function undo(
  run: Runbook,
  fqdn: Fqdn,
  onSite: Deployment | undefined,
  unsure: boolean,
): Promise<void> {
  const kept = await run.onServer('Undo: drop the unfinished record', (server) =>
    server.dropDraft({ fqdn, unsure }),
  );
  if (!onSite) return;
  const stillRuns = await run
    .ifOnline(asNode(onSite.node), `Undo: clear it from ${onSite.node}`, async (site, { endAs }) => {
      await site.clearLeftovers({});
      const inUse = (await site.unstageTarball(onSite)) === 'in use';
      const isKept = kept?.node === onSite.node && kept.tarball === onSite.tarball.digest;
      if (!inUse) return false;
      endAs(
        'skipped',
        isKept
          ? 'the change had no files of its own there'
          : `its container still has the change. "beachhead proxy set ${fqdn}" puts back what is on record`,
      );
      return !isKept;
    })
    // Ignore a failed clean-up: the operator needs to see the original error, and the node's next check-in cleans up.
    .catch(() => undefined);
  if (stillRuns && kept?.node === onSite.node)
    await serverSteps('Record it as pending').commitProxy({
      fqdn,
      deployed: false,
      operation: workflowInfo().workflowId,
    });
}
