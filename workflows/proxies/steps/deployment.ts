/** The steps that put a revision of a proxy on its node. */
import { patched, workflowInfo } from '@temporalio/workflow';
import { z } from 'zod';
import {
  route,
  startReport,
  type ContainerChange,
  type Deployment,
  type Route,
} from '../../../model/sites/engine';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';
import { asNode, callSite, checked } from '../../lib/site-calls';

/** Whether ports that are in use are an error, or belong to a stock proxy that is yet to be stopped. */
export type StartMode = 'fresh' | 'take over';

export interface Started {
  container?: ContainerChange;
  warnings: string[];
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
  await run.onSite(asNode(node), 'Get the image', 'open-ended', async (site, { endAs }) => {
    if ((await site.fetchImage(image)) === 'present') endAs('skipped', `${node} has it`);
  });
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

export function findFolder(run: Runbook, deployment: Deployment): Promise<string> {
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

export async function start(run: Runbook, staged: Deployment): Promise<Started> {
  let deployment = staged;
  let tries = 0;
  const { notes, ...started } = await run.onSite(
    asNode(staged.node),
    'Start the container and prove over TLS that it serves',
    'open-ended',
    async (site, { endAs }) => {
      // This runs again only after a wait for the node.
      if (tries++ > 0) deployment = await refresh(run, deployment);
      const report = await checked(startReport, site.startProxy(deployment));
      if (report.container === 'kept') endAs('skipped', 'it runs already, and has proved that it serves');
      return report;
    },
  );
  for (const note of notes) run.say(`${staged.node}: ${note}`);
  return started;
}
