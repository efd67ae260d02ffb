/** The steps that onboarding, changing and replacing a proxy have in common. */
import {
  CancellationScope,
  deprecatePatch,
  isCancellation,
  patched,
  workflowInfo,
} from '@temporalio/workflow';
import { z } from 'zod';
import type { DraftRequest } from '../../../model/proxies/drafts';
import { awaitsCertificate, nextStepsFor } from '../../../model/proxies/plan';
import type { ProxyRequest } from '../../../model/proxies/record';
import { cleanUpReport, route, startReport, type Deployment, type Route } from '../../../model/sites/engine';
import type { Fqdn, NodeName } from '../../../model/values/names';
import type { ProxyResult, ProxyView } from '../../../model/views';
import { present } from '../../certificates/steps/presenting';
import { holding } from '../../lib/lock';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';
import { asNode, callSite, checked } from '../../lib/site-calls';

/** Whether ports that are in use are an error, or belong to a stock proxy that is yet to be stopped. */
type StartMode = 'fresh' | 'take over';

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
): Promise<ProxyResult> {
  const { fqdn, spec, rekey = false } = input;
  const operation = workflowInfo().workflowId;
  // Rekeying is done for several proxies in one workflow, so its steps say which.
  const of = rekey ? ` (${fqdn})` : '';
  let onSite: Deployment | undefined;
  let tarballFrom: Route | undefined;
  let folder: string | undefined;
  let starting = false;
  let live: string | undefined;
  let warnings: string[] = [];
  try {
    const opened = await run.onServer(`Write the proxy's record${of}`, (server) =>
      server.openDraft({ ...input, operation }),
    );
    if (spec.tls !== 'none' && !awaitsCertificate(spec)) {
      const verb = spec.tls === 'own' ? 'Take' : 'Issue';
      await run.onServer(`${verb} its certificate${of}`, (server) => server.issueCertificate({ fqdn }));
    }
    if (spec.uyuni)
      await run.onServer(`Get its system id from Uyuni${of}`, (server) => server.registerAtUyuni({ fqdn }));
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
      warnings = await start(run, onSite);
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
  return { ...view, changed: true, tarballFrom, warnings, nextSteps: nextStepsFor(fqdn, spec, folder) };
}

/**
 * Puts the tarball and the image on the node. These slow steps touch no running container, so they cause no downtime.
 */
export async function stage(run: Runbook, deployment: Deployment, mode: StartMode = 'fresh'): Promise<Route> {
  const { node, image } = deployment;
  if (mode === 'fresh')
    await run.onSite(asNode(node), `Check that its ports are free on ${node}`, 'open-ended', (site) =>
      site.checkPorts(deployment),
    );
  const tarballFrom = await run.onSite(
    asNode(node),
    'Fetch, check and unpack the tarball',
    'open-ended',
    (site) => checked(route, site.stageTarball(deployment)),
  );
  await run.onSite(asNode(node), 'Get the image', 'open-ended', (site) => site.fetchImage(image));
  if (mode === 'take over') {
    const label = `All is staged. Stop the stock proxy on ${node} now ("mgrpxy stop"), and this one starts`;
    await run.step(label, (step) =>
      step.waitFor({ kind: 'ports', name: node }, () =>
        callSite(asNode(node), label, { shownOn: step }, (site) => site.awaitPorts(deployment)),
      ),
    );
  }
  return tarballFrom;
}

function findFolder(run: Runbook, deployment: Deployment): Promise<string> {
  return run.onSite(asNode(deployment.node), 'Find where its certificate goes', 'open-ended', (site) =>
    checked(z.string().max(1000), site.configurationFolder(deployment)),
  );
}

/** Staging may have taken months. If the certificate has been renewed or has aged meanwhile, this stages a new one. */
export async function refresh(run: Runbook, staged: Deployment): Promise<Deployment> {
  if (!patched('fresh-certificates')) return staged;
  const fresh = await serverSteps('See that its certificate is still good').refreshDeployment({
    fqdn: staged.fqdn,
    operation: workflowInfo().workflowId,
  });
  if (!fresh || fresh.tarball.digest === staged.tarball.digest) return staged;
  await run.onSite(
    asNode(fresh.node),
    'Fetch a tarball with a newer certificate',
    'open-ended',
    async (site) => {
      await checked(route, site.stageTarball(fresh));
      await site.unstageTarball(staged);
    },
  );
  return fresh;
}

/** Returns warnings. */
export async function start(run: Runbook, staged: Deployment): Promise<string[]> {
  let deployment = staged;
  let tries = 0;
  const { notes, warnings } = await run.onSite(
    asNode(staged.node),
    'Start the container and prove over TLS that it serves',
    'open-ended',
    async (site) => {
      // This runs again only after a wait for the node.
      if (tries++ > 0) deployment = await refresh(run, deployment);
      return checked(startReport, site.startProxy(deployment));
    },
  );
  for (const note of notes) run.say(`${staged.node}: ${note}`);
  return warnings;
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
  await run.onServer('Undo: drop the unfinished record', (server) => server.dropDraft({ fqdn, unsure }));
  if (!onSite) return;
  await run
    .ifOnline(asNode(onSite.node), `Undo: clear it from ${onSite.node}`, async (site) => {
      await site.clearLeftovers({});
      await site.unstageTarball(onSite);
    })
    // Ignore a failed clean-up: the operator needs to see the original error, and the node's next check-in cleans up.
    .catch(() => undefined);
}
