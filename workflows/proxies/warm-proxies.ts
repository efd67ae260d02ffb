import { isCancellation, workflowInfo } from '@temporalio/workflow';
import { splitSkipped } from '../../model/fleet/damage';
import type { InputOf } from '../../model/operations/table';
import { pathOnProxy, readinessOf, survey, type Readiness, type WarmSpec } from '../../model/proxies/jobs';
import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { IMAGE_PREFIX } from '../../model/proxies/registry/requests';
import type { Fqdn } from '../../model/values/names';
import { HOUR, millisecondsOf } from '../../model/values/quantities';
import { countOf, formatBytes } from '../../model/values/text';
import { reasonOf } from '../lib/failures';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { asProxy, callSite, checked } from '../lib/site-calls';
import { orFailureOf } from './steps/each-proxy';

/** Fills caches with the newest packages. It changes no record, so it takes no lock. */
export const warmProxies = operation(PROXY_OPERATIONS.warmProxies, async (request, run) => {
  const { architectures, dryRun, now } = request;
  const deadline = Date.now() + millisecondsOf(request.within);

  const { targets, warnings } = splitSkipped(
    await run.onServer('Choose the proxies', (server) =>
      server.chooseProxies({ ...request, operation: workflowInfo().workflowId }),
    ),
  );
  const jobs = await Promise.all(
    targets.map(async (target) => {
      const { fqdn, parent, bandwidth, ticket } = target;
      const order = {
        repos: [
          ...[...request.repos, ...(request.files ?? [])].map((each) => pathOnProxy(each, parent)),
          ...(request.images ?? []).map((each) => IMAGE_PREFIX + each),
        ],
        architectures,
        bandwidth,
        ticket,
      };
      const before = await orFailureOf(fqdn, surveyOf(run, fqdn, order));
      return { target, order, before };
    }),
  );
  const due = jobs.map(({ before }) => before).filter(({ state }) => state === 'incomplete');
  run.say(`To fetch: ${describeMissing(due)}`);

  const proxies = await Promise.all(
    jobs.map(async (job) =>
      dryRun || job.before.state !== 'incomplete' ? job.before : fill(run, { ...job, deadline, now }),
    ),
  );
  // A proxy that was left out is not ready. With a selector, nothing says that it was asked for.
  const whole = warnings.length === 0 || request.selector !== undefined;
  return { ready: whole && proxies.every(({ state }) => state === 'ready'), dryRun, proxies, warnings };
});

function surveyOf(run: Runbook, fqdn: Fqdn, order: WarmSpec): Promise<Readiness> {
  const label = `Find what ${fqdn} lacks`;
  return run.step(label, async ({ note, endAs }) => {
    const found = readinessOf(
      fqdn,
      await callSite(asProxy(fqdn), label, { within: 2 * HOUR }, (proxy) =>
        checked(survey, proxy.surveyCache(order)),
      ),
    );
    note(`${describeMissing([found])}, of ${formatBytes(found.bytes ?? 0)}`);
    if (found.state === 'failed') endAs('failed', found.reason);
    return found;
  });
}

/** Each proxy has a workflow of its own, so that a week of windows at many sites fits in the histories. */
async function fill(run: Runbook, filling: InputOf<'fillProxy'>): Promise<Readiness> {
  const { target, before, now } = filling;
  const { fqdn, bandwidth, window } = target;
  const terms = [bandwidth && `at most ${bandwidth}`, !now && window && `in the window ${window}`].filter(
    Boolean,
  );
  try {
    const after = await run.child(`Fill ${fqdn}`, 'fillProxy', filling, terms.join(', ') || undefined);
    return { ...after, fetchedBytes: Math.max(0, (before.missingBytes ?? 0) - (after.missingBytes ?? 0)) };
  } catch (error) {
    if (isCancellation(error)) throw error;
    return { ...before, state: 'failed', reason: reasonOf(error) };
  }
}

function describeMissing(proxies: Readiness[]): string {
  const sum = (field: 'missingBytes' | 'missingFiles'): number =>
    proxies.reduce((total, each) => total + (each[field] ?? 0), 0);
  return `${formatBytes(sum('missingBytes'))} in ${countOf(sum('missingFiles'), 'file')}`;
}
