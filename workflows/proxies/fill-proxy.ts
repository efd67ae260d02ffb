import { patched, sleep } from '@temporalio/workflow';
import type { Allowance } from '../../activities/control/caches';
import { FILL, readinessOf, survey, type Readiness, type WarmSpec } from '../../model/proxies/jobs';
import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import type { Fqdn } from '../../model/values/names';
import { DAY, HOUR, SECOND } from '../../model/values/quantities';
import { formatTime } from '../../model/values/text';
import { isNoAnswer } from '../lib/failures';
import { Interruption } from '../lib/interruption';
import { operation } from '../lib/operation';
import { asProxy, callSite, checked } from '../lib/site-calls';

/**
 * Fetches during each of the site's windows until the cache is complete or the deadline passes, waiting out outages. A
 * change to the site's limits interrupts the wait or the fetch, which then continues under the new limits.
 */
export const fillProxy = operation(
  PROXY_OPERATIONS.fillProxy,
  async ({ target, order, before, deadline, now }, run) => {
    const { fqdn } = target;
    const change = new Interruption(FILL.limitsChanged);
    const waitUntil = (time: number): Promise<void> => change.guard(() => sleepUntil(time));
    let latest = before;
    while (latest.state === 'incomplete') {
      change.reset();
      const allowance: Allowance =
        target.window === undefined && !patched('current-limits')
          ? { from: Date.now(), until: deadline }
          : await run.onServer('Find the next window', (server) => server.findWindow({ fqdn, now }));
      const { from, window, bandwidth = order.bandwidth } = allowance;
      if ((from ?? Date.now()) >= deadline) {
        const when = window && from ? ` The next window opens at ${formatTime(from)}.` : '';
        return { ...latest, reason: `The time ran out.${when}` };
      }
      if (from === undefined) {
        // The proxy's and the node's windows do not overlap. Check again daily, since summer time may change that.
        const tomorrow = Math.min(deadline, Date.now() + DAY);
        await run.step('Wait for the window', ({ waitFor }) =>
          waitFor(
            { kind: 'window', name: fqdn },
            () => waitUntil(tomorrow),
            `waiting for the window ${window ?? ''}`,
          ),
        );
        continue;
      }
      if (from > Date.now()) await run.window(fqdn, from, () => waitUntil(from));
      if (change.happened) continue;

      const until = Math.min(allowance.until ?? deadline, deadline);
      const label = `Fetch, until ${formatTime(until)} at the latest`;
      const terms = { ...order, bandwidth: bandwidth ?? undefined, until };
      const fetched = await run.step(label, async ({ endAs }) => {
        const found = await change.guard(() => fetchMissing(fqdn, label, terms));
        if (found?.state === 'failed') endAs('failed', found.reason);
        else if (found?.state !== 'ready') endAs('deferred', 'files are still missing');
        return found;
      });
      latest = fetched ?? latest;
      // The fetch ended with files missing: clients' downloads have evicted them, or the site's clock is ahead.
      if (latest.state === 'incomplete')
        await waitUntil(window === undefined ? Math.min(until, Date.now() + HOUR) : until);
    }
    return latest;
  },
);

/** Gives nothing if the time ran out with no answer. */
async function fetchMissing(
  fqdn: Fqdn,
  label: string,
  order: WarmSpec & { until: number },
): Promise<Readiness | undefined> {
  // The proxy stops by itself at `until`. The extra 30 seconds are for its answer to arrive.
  const limit = Math.max(0, order.until - Date.now()) + 30 * SECOND;
  const bounds = { within: limit, attemptWithin: limit, offlineAfter: limit, attempts: Infinity };
  try {
    return readinessOf(
      fqdn,
      await callSite(asProxy(fqdn), label, bounds, (proxy) => checked(survey, proxy.fillCache(order))),
    );
  } catch (error) {
    if (!isNoAnswer(error) && Date.now() < order.until) throw error;
    return undefined;
  }
}

async function sleepUntil(time: number): Promise<void> {
  if (time > Date.now()) await sleep(time - Date.now());
}
