import { continueAsNew, executeChild, isCancellation, sleep, uuid4 } from '@temporalio/workflow';
import { z } from 'zod';
import type { Span } from '../model/link-policy';
import { formatTime } from '../model/text';
import { siteUpgradeRequest, type Images, type Site, type SiteOutcome } from '../model/upgrade';
import { accept, asFailure, checked, reasonOf } from './lib/failures';
import { holding } from './lib/lock';
import { isTooOld, tooOldAdvice } from './lib/proxy-steps';
import { nodeSteps, Runbook, serverSteps, summaryOf } from './lib/runbook';
import { updateProxy } from './update-proxy';

/** Upgrades one node's worker and then its proxies, when it is online and in its window, however long that takes. */
export async function upgradeSite(input: unknown): Promise<SiteOutcome> {
  const request = accept(siteUpgradeRequest, input);
  const { node, images, upgrade } = request;
  const run = new Runbook(`Upgrade ${node}`, { node });
  const look = (): Promise<(Site & { span?: Span }) | string> =>
    serverSteps('See what is behind').readSite(request);
  const isOpen = ({ span }: { span?: Span }): boolean => !span || span.from <= Date.now() + 1000;

  try {
    // The check-in also tells the server which image the worker has now.
    await checkIn(run, node);
    const site = await look();
    if (typeof site === 'string') return { node, state: 'skipped', reason: site };
    if (isOpen(site)) {
      const fetched = await fetchImages(run, site, images);
      // Fetching may have taken days, and another site may have failed meanwhile.
      const ready = await look();
      if (typeof ready === 'string') return { node, state: 'skipped', reason: ready };
      if (fetched && isOpen(ready)) return await restart(run, ready, images);
    } else {
      const opens = site.span?.from ?? 0;
      await run.step('Wait for the window', (note) => {
        note(`waiting until ${formatTime(opens)}`);
        return sleep(opens - Date.now());
      });
    }
  } catch (error) {
    if (isCancellation(error)) throw error;
    if (isTooOld(reasonOf(error)))
      return { node, state: 'skipped', reason: tooOldAdvice({ kind: 'node', name: node }) };
    await run.onServer('Halt the upgrade', (server) => server.haltUpgrade({ upgrade, node }));
    throw asFailure(error);
  }
  return continueAsNew<typeof upgradeSite>(request);
}

function checkIn(run: Runbook, node: Site['node']): Promise<unknown> {
  return run.onNode(node, `Have ${node} check in`, (site) => site.clearLeftovers({}));
}

/** Nothing is stopped until all is there. Says false if the window closed first. */
function fetchImages(
  run: Runbook,
  { node, worker, proxies, bandwidth, span }: Site & { span?: Span },
  images: Images,
): Promise<boolean> {
  const wanted = [worker ? images.node : undefined, proxies.length > 0 ? images.proxy : undefined].filter(
    (each) => each !== undefined,
  );
  return run.onNode(node, 'Fetch the layers that it lacks', (site) =>
    checked(z.boolean(), site.prefetchImages({ images: wanted, bandwidth, until: span?.until })),
  );
}

/** The node itself puts back whatever does not prove healthy, so a link that drops meanwhile does no harm. */
async function restart(run: Runbook, { node, worker, proxies }: Site, images: Images): Promise<SiteOutcome> {
  if (worker && images.node) {
    const order = { attempt: uuid4(), image: images.node.reference };
    const label = 'Replace the worker, and have the new one prove itself';
    const options = { retry: { initialInterval: '2 seconds', maximumInterval: '10 seconds' } } as const;
    await holding(run, { kind: 'node', name: node }, 'wait', () =>
      run.step(label, () => nodeSteps(node, label, options).replaceWorker(order)),
    );
  }
  for (const fqdn of proxies) {
    const label = `Restart ${fqdn} on the new image`;
    await run.step(label, () =>
      executeChild(updateProxy, {
        args: [{ fqdn }],
        workflowId: `updateProxy-${uuid4()}`,
        staticSummary: summaryOf(label),
      }),
    );
  }
  const keep = await serverSteps('Name the images to keep').currentImages();
  await run
    .ifOnline(node, 'Remove the old images', (site) => site.removeOldImages({ keep }))
    .catch(() => undefined);
  return { node, state: 'upgraded' };
}
