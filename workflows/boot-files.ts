import { ActivityFailure, isCancellation, sleep, workflowInfo } from '@temporalio/workflow';
import { bootOutcome, outcomeFor, type ProxySync, type SyncRequest } from '../model/cobbler';
import type { Fqdn } from '../model/names';
import { waitingFor } from '../model/operation';
import { proxyName } from '../model/proxy';
import { DAY, millisecondsOf, MINUTE, SECOND } from '../model/quantities';
import { countOf, formatBytes, formatTime } from '../model/text';
import { startDetached } from './lib/detached';
import { accept, checked, timeoutOf } from './lib/failures';
import { askProxy, proxySteps } from './lib/proxy-steps';
import { Runbook, summaryOf } from './lib/runbook';
import { Turns } from './lib/turns';

/** For a proxy that answered a moment ago. It outlasts a restart of the container or of the server. */
const RETURNS_WITHIN = 90 * SECOND;

/** A proxy that is away for longer asks by itself when it is back. */
const CATCH_UP_WITHIN = 7 * DAY;

/** All are called at once, and only those that answer take turns. So an offline one holds nobody up. */
export function deliverBootFiles(
  run: Runbook,
  fqdns: Fqdn[],
  { concurrency, now, within }: SyncRequest,
): Promise<ProxySync[]> {
  const order = { operation: workflowInfo().workflowId, now };
  const turns = new Turns(concurrency);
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

    const proxy = proxySteps(fqdn, `Sync ${fqdn}`, {
      scheduleToStartTimeout: RETURNS_WITHIN,
      scheduleToCloseTimeout: left,
    });
    try {
      const outcome = await checked(bootOutcome, proxy.syncBootFiles(order));
      note(`fetched ${formatBytes(outcome.bytes)} in ${countOf(outcome.files, 'file')}`);
      return outcomeFor(fqdn, outcome, Date.now() - startedAt);
    } catch (error) {
      const outOfTime =
        Date.now() >= deadline ||
        (error instanceof ActivityFailure &&
          error.retryState === 'TIMEOUT' &&
          timeoutOf(error) === undefined);
      if (isCancellation(error) || !outOfTime) throw error;
      return late;
    }
  };

  return Promise.all(
    fqdns.map(async (fqdn) => {
      const outcome = await askProxy(run, fqdn, `Sync ${fqdn}`, async (proxy, note) => {
        await proxy.answer();
        return turns.take(() => deliver(fqdn, note));
      });
      if (outcome.state === 'offline' || outcome.state === 'waiting') await leaveWord(fqdn);
      return outcome;
    }),
  );
}

/** One for each proxy is enough, since it always fetches the newest tree. */
function leaveWord(fqdn: Fqdn): Promise<void> {
  return startDetached(
    catchUpBootFiles,
    { fqdn },
    {
      workflowId: `boot-files/${fqdn}`,
      staticSummary: summaryOf(`Catch ${fqdn} up`),
      workflowRunTimeout: CATCH_UP_WITHIN,
    },
  );
}

/** Waits in a proxy's queue until it is back, and then for its window. */
export async function catchUpBootFiles(input: unknown): Promise<void> {
  const { fqdn } = accept(proxyName, input);
  const run = new Runbook(`Catch ${fqdn} up`, { proxy: fqdn });
  const order = { operation: workflowInfo().workflowId };

  for (;;) {
    const { resumesAt } = await run.step('Sync', (note) => {
      note(waitingFor(fqdn, Date.now()));
      return checked(bootOutcome, proxySteps(fqdn, 'Sync').syncBootFiles(order));
    });
    if (resumesAt === undefined) return;
    // The time is by the site's clock, which may be wrong.
    await run.step(`Wait for the window, until ${formatTime(resumesAt)}`, () =>
      sleep(Math.max(resumesAt - Date.now(), MINUTE)),
    );
  }
}
