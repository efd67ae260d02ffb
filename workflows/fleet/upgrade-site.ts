import { continueAsNew, isCancellation, uuid4 } from '@temporalio/workflow';
import { z } from 'zod';
import { FLEET_OPERATIONS } from '../../model/fleet/operations';
import type { Images, Site, SiteOutcome } from '../../model/fleet/upgrade';
import type { Span } from '../../model/values/link-policy';
import { MINUTE } from '../../model/values/quantities';
import { isNoAnswer, isTransient } from '../lib/failures';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { serverSteps } from '../lib/server-calls';
import {
  asNode,
  callSite,
  checked,
  IF_ONLINE,
  maySucceedLater,
  type Bounded,
  type OpenEnded,
} from '../lib/site-calls';

/** The node gives its new worker four minutes, and then puts the old one back. */
const REPLACED_WITHIN = 6 * MINUTE;

/** Upgrades one node's worker and then its proxies, when it is online and in its window, however long that takes. */
export const upgradeSite = operation(
  FLEET_OPERATIONS.upgradeSite,
  async (request, run): Promise<SiteOutcome> => {
    const { node, images, upgrade } = request;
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
      } else await run.window(node, site.span?.from ?? 0);
    } catch (error) {
      if (isCancellation(error)) throw error;
      await run.onServer('Halt the upgrade', (server) => server.haltUpgrade({ upgrade, node }));
      throw error;
    }
    return continueAsNew(request);
  },
);

function checkIn(run: Runbook, node: Site['node']): Promise<unknown> {
  return run.onSite(asNode(node), `Have ${node} check in`, 'open-ended', (site) => site.clearLeftovers({}));
}

/** Fetches every image before anything is stopped. Returns false if the window closed first. */
function fetchImages(
  run: Runbook,
  { node, worker, proxies, bandwidth, span }: Site & { span?: Span },
  images: Images,
): Promise<boolean> {
  const wanted = [worker ? images.node : undefined, proxies.length > 0 ? images.proxy : undefined].filter(
    (each) => each !== undefined,
  );
  return run.onSite(asNode(node), 'Fetch the layers that it lacks', 'open-ended', async (site, { endAs }) => {
    const complete = await checked(
      z.boolean(),
      site.prefetchImages({ images: wanted, bandwidth, until: span?.until }),
    );
    if (!complete) endAs('deferred', 'the window has closed, and it goes on in the next');
    return complete;
  });
}

/** The node itself rolls back a container that does not become healthy, so losing the link meanwhile does no harm. */
async function restart(run: Runbook, { node, worker, proxies }: Site, images: Images): Promise<SiteOutcome> {
  if (worker && images.node) {
    const input = { attempt: uuid4(), image: images.node.reference };
    await holding(run, { kind: 'node', name: node }, 'wait', () => replaceWorker(run, node, input));
  }
  for (const fqdn of proxies) await run.child(`Restart ${fqdn} on the new image`, 'updateProxy', { fqdn });
  const keep = await serverSteps('Name the images to keep').currentImages();
  await run
    .ifOnline(asNode(node), 'Remove the old images', (site) => site.removeOldImages({ keep }))
    .catch(() => undefined);
  return { node, state: 'upgraded' };
}

/**
 * A node that has begun to replace its worker is silent until the new worker is healthy or the old one is back. That
 * silence is not shown as a wait, because the parent would then start the next wave before this image had been proved.
 */
function replaceWorker(
  run: Runbook,
  node: Site['node'],
  input: { attempt: string; image: string },
): Promise<void> {
  const label = 'Replace the worker, and have the new one prove itself';
  return run.step(label, async (step) => {
    const replace = (wait: Bounded | OpenEnded): Promise<void> =>
      callSite(asNode(node), label, wait, (site) => site.replaceWorker(input));
    try {
      await replace({ ...IF_ONLINE, attempts: 1 }).catch((error: unknown) => {
        const hasBegun = isTransient(error) && !isNoAnswer(error);
        if (!hasBegun) throw error;
        return replace({ within: REPLACED_WITHIN, offlineAfter: REPLACED_WITHIN, attempts: Infinity });
      });
    } catch (error) {
      if (!maySucceedLater(error)) throw error;
      await replace({ shownOn: step });
    }
  });
}
