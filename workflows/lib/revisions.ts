/** The steps that onboarding, changing and replacing a proxy have in common. */
import { CancellationScope, isCancellation, workflowInfo } from '@temporalio/workflow';
import type { DraftOrder } from '../../activities/control/proxies';
import type { Fqdn, NodeName } from '../../model/names';
import { route, sentences, type Deployment, type Route } from '../../model/site';
import type { ProxyResult, ProxyView } from '../../model/views';
import { checked } from './failures';
import { holding } from './lock';
import type { Runbook } from './runbook';

/** Makes a new revision of a proxy current, or leaves the proxy as it was. The caller holds its lock. */
export async function revise(run: Runbook, order: Omit<DraftOrder, 'operation'>): Promise<ProxyResult> {
  const { fqdn, rekey = false } = order;
  const operation = workflowInfo().workflowId;
  // Rekeying is done for several proxies in one workflow, so its steps say which.
  const of = rekey ? ` (${fqdn})` : '';
  let onSite: Deployment | undefined;
  let tarballFrom: Route | undefined;
  let starting = false;
  let warnings: string[] = [];
  try {
    await run.onServer(`Write the proxy's record${of}`, (server) =>
      server.openDraft({ ...order, operation }),
    );
    await run.onServer(`Issue its certificate${of}`, (server) => server.issueCertificate({ fqdn }));
    const deployment = await run.onServer(`Put its tarball in the store${of}`, (server) =>
      server.storeTarball({ fqdn }),
    );
    // With new keys there is no host to deploy on: the old one is distrusted, and no other has joined.
    onSite = rekey ? undefined : deployment;
    if (onSite) {
      tarballFrom = await stage(run, onSite);
      starting = true;
      warnings = await start(run, onSite);
    }
  } catch (error) {
    // A start that fails is rolled back by the node. One that is cancelled may yet succeed there.
    await CancellationScope.nonCancellable(() => undo(run, fqdn, onSite, starting && isCancellation(error)));
    throw error;
  }
  return { ...(await commit(run, fqdn, onSite !== undefined, of)), changed: true, tarballFrom, warnings };
}

/** The slow steps. They touch nothing that serves, so they cost no downtime. */
export async function stage(run: Runbook, deployment: Deployment): Promise<Route> {
  const { node, image } = deployment;
  await run.onNode(node, `Check that its ports are free on ${node}`, (site) => site.checkPorts(deployment));
  const tarballFrom = await run.onNode(node, 'Fetch, check and unpack the tarball', (site) =>
    checked(route, site.stageTarball(deployment)),
  );
  await run.onNode(node, 'Get the image', (site) => site.fetchImage(image));
  return tarballFrom;
}

/** Returns warnings. */
export function start(run: Runbook, deployment: Deployment): Promise<string[]> {
  return run.onNode(deployment.node, 'Start the container and prove over TLS that it serves', (site) =>
    checked(sentences, site.startProxy(deployment)),
  );
}

/** Past this point the node has changed, so the record must follow even if the workflow is cancelled. */
export function commit(run: Runbook, fqdn: Fqdn, deployed: boolean, suffix = ''): Promise<ProxyView> {
  const order = { fqdn, deployed, operation: workflowInfo().workflowId };
  return CancellationScope.nonCancellable(() =>
    run.onServer(`Record the result${suffix}`, (server) => server.commitProxy(order)),
  );
}

/** Has a node drop the proxies that are no longer its own. Returns a warning if that must wait. */
export async function clearFrom(run: Runbook, node: NodeName): Promise<string[]> {
  const cleared = await run
    .ifOnline(node, `Clear it from ${node}`, (site) =>
      checked(sentences, site.clearLeftovers({ occasion: 'check-in' })),
    )
    .catch(() => undefined);
  return cleared
    ? []
    : [`${node} has not removed the container yet. It will when it next reaches the server.`];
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
    .ifOnline(onSite.node, `Undo: clear it from ${onSite.node}`, async (site) => {
      await site.clearLeftovers({ occasion: 'check-in' });
      await site.unstageTarball(onSite);
    })
    // The operator needs the first failure, and the node's check-in clears up in any case.
    .catch(() => undefined);
}
