import { ActivityFailure, isCancellation, workflowInfo } from '@temporalio/workflow';
import { Semaphore } from 'async-mutex';
import { bootOutcome, outcomeFor, type ProxySync, type SyncRequest } from '../../../model/boot/sync';
import type { Fqdn } from '../../../model/values/names';
import { DAY, millisecondsOf, MINUTE, SECOND } from '../../../model/values/quantities';
import { countOf, formatBytes } from '../../../model/values/text';
import { startDetached } from '../../lib/children';
import { isNoAnswer } from '../../lib/failures';
import type { Runbook } from '../../lib/runbook';
import { summaryOf } from '../../lib/server-calls';
import { asProxy, callSite, checked } from '../../lib/site-calls';
import { offline, orFailureOf } from '../../proxies/steps/each-proxy';

/** How long to wait for a proxy that has just answered. It is longer than a restart of the container or the server. */
const RETURNS_WITHIN = 90 * SECOND;

/** How long a catch-up workflow waits. A proxy that is offline for longer asks for the tree when it reconnects. */
const CATCH_UP_WITHIN = 7 * DAY;

/**
 * Every proxy is pinged at once, and only those that answer queue for one of the `concurrency` places, so an offline
 * proxy delays no other.
 */
export function deliverBootFiles(
  run: Runbook,
  fqdns: Fqdn[],
  { concurrency, now, within }: SyncRequest,
): Promise<ProxySync[]> {
  const input = { operation: workflowInfo().workflowId, now };
  const turns = new Semaphore(concurrency);
  const deadline = Date.now() + millisecondsOf(within);

  const deliver = async (fqdn: Fqdn, note: (text: string) => void): Promise<ProxySync> => {
    const startedAt = Date.now();
    const left = deadline - Date.now();
    const late: ProxySync = {
      fqdn,
      state: 'waiting',
      reason: `It had not finished in ${within}, and goes on.`,
    };
    if (left <= 0) return late;

    const bounds = { within: left, attemptWithin: left, offlineAfter: RETURNS_WITHIN, attempts: Infinity };
    try {
      const outcome = await callSite(asProxy(fqdn), `Sync ${fqdn}`, bounds, (proxy) =>
        checked(bootOutcome, proxy.syncBootFiles(input)),
      );
      note(`fetched ${formatBytes(outcome.bytes)} in ${countOf(outcome.files, 'file')}`);
      return outcomeFor(fqdn, outcome, Date.now() - startedAt);
    } catch (error) {
      const outOfTime =
        Date.now() >= deadline || (error instanceof ActivityFailure && error.retryState === 'TIMEOUT');
      if (isCancellation(error) || !outOfTime) throw error;
      return late;
    }
  };

  return Promise.all(
    fqdns.map(async (fqdn) => {
      const label = `Sync ${fqdn}`;
      const outcome = await orFailureOf(
        fqdn,
        run.step(label, async ({ note, endAs }) => {
          try {
            await callSite(asProxy(fqdn), label, { within: MINUTE }, (proxy) => proxy.answer());
            const synced = await turns.runExclusive(() => deliver(fqdn, note));
            if (synced.state === 'waiting') endAs('deferred', synced.reason);
            return synced;
          } catch (error) {
            if (!isNoAnswer(error)) throw error;
            endAs('deferred', 'it does not answer, and catches up when it is back');
            return offline(fqdn);
          }
        }),
      );
      if (outcome.state === 'offline' || outcome.state === 'waiting') await startCatchUp(fqdn);
      return outcome;
    }),
  );
}

/** One catch-up workflow for each proxy is enough, since the proxy always fetches the newest tree. */
function startCatchUp(fqdn: Fqdn): Promise<void> {
  return startDetached(
    'catchUpBootFiles',
    { fqdn },
    {
      workflowId: `boot-files/${fqdn}`,
      staticSummary: summaryOf(`Catch ${fqdn} up`),
      workflowRunTimeout: CATCH_UP_WITHIN,
    },
  );
}
