import { isCancellation, patched, sleep, workflowInfo } from '@temporalio/workflow';
import type { Allowance } from '../activities/control/caches';
import type { Fqdn } from '../model/names';
import { parseInput } from '../model/parse';
import {
  describeTargets,
  FILL,
  pathOnProxy,
  readinessOf,
  survey,
  warmRequest,
  type Readiness,
  type Target,
  type WarmOrder,
  type WarmResult,
} from '../model/proxy-jobs';
import { DAY, HOUR, millisecondsOf, SECOND } from '../model/quantities';
import { countOf, formatBytes, formatTime } from '../model/text';
import { orFailureOf } from './lib/each-proxy';
import { isNoAnswer, reasonOf } from './lib/failures';
import { Interruption } from './lib/interruption';
import { Runbook } from './lib/runbook';
import { asProxy, callSite, checked } from './lib/site-calls';

/** Fills caches with the newest packages. It changes no record, so it takes no lock. */
export async function warmProxies(input: unknown): Promise<WarmResult> {
  const request = parseInput(warmRequest, input);
  const { architectures, dryRun, now } = request;
  const run = new Runbook(`Warm ${describeTargets(request)}`, { proxy: request.fqdns?.[0] });
  const deadline = Date.now() + millisecondsOf(request.within);

  const targets = await run.onServer('Choose the proxies', (server) =>
    server.chooseProxies({ ...request, operation: workflowInfo().workflowId }),
  );
  const jobs = await Promise.all(
    targets.map(async (target) => {
      const { fqdn, parent, bandwidth, ticket } = target;
      const order = {
        repos: request.repos.map((repo) => pathOnProxy(repo, parent)),
        architectures,
        bandwidth,
        ticket,
      };
      const before = await orFailureOf(fqdn, surveyOf(run, fqdn, order));
      return { target, order, before };
    }),
  );
  const due = jobs.map(({ before }) => before).filter(({ state }) => state === 'incomplete');
  await run.step(`To fetch: ${describeMissing(due)}`, () => Promise.resolve());

  const proxies = await Promise.all(
    jobs.map(async (job) =>
      dryRun || job.before.state !== 'incomplete' ? job.before : fill(run, { ...job, deadline, now }),
    ),
  );
  return { ready: proxies.every(({ state }) => state === 'ready'), dryRun, proxies, warnings: [] };
}

function surveyOf(run: Runbook, fqdn: Fqdn, order: WarmOrder): Promise<Readiness> {
  const label = `Find what ${fqdn} lacks`;
  return run.step(label, async ({ note }) => {
    const found = readinessOf(
      fqdn,
      await callSite(asProxy(fqdn), label, { within: 2 * HOUR }, (proxy) =>
        checked(survey, proxy.surveyCache(order)),
      ),
    );
    note(`${describeMissing([found])}, of ${formatBytes(found.bytes ?? 0)}`);
    return found;
  });
}

interface Filling {
  target: Target;
  order: WarmOrder;
  before: Readiness;
  deadline: number;
  /** Do not wait for the site's windows. */
  now?: boolean;
}

/** Each proxy has a workflow of its own, so that a week of windows at many sites fits in the histories. */
async function fill(run: Runbook, filling: Filling): Promise<Readiness> {
  const { target, before, now } = filling;
  const { fqdn, bandwidth, window } = target;
  const terms = [bandwidth && `at most ${bandwidth}`, !now && window && `in the window ${window}`].filter(
    Boolean,
  );
  try {
    const after = await run.child<Readiness>(
      `Fill ${fqdn}`,
      'fillProxy',
      filling,
      terms.join(', ') || undefined,
    );
    return { ...after, fetchedBytes: Math.max(0, (before.missingBytes ?? 0) - (after.missingBytes ?? 0)) };
  } catch (error) {
    if (isCancellation(error)) throw error;
    return { ...before, state: 'failed', reason: reasonOf(error) };
  }
}

/**
 * Fetches in each of the site's windows until all is there. Outages are waited out, up to the deadline. A change of the
 * site's limits interrupts the wait or the fetch, which then goes on under the new ones.
 */
export async function fillProxy({ target, order, before, deadline, now }: Filling): Promise<Readiness> {
  const { fqdn } = target;
  const run = new Runbook(`Fill ${fqdn}`, { proxy: fqdn });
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
      // Summer time may make the windows overlap.
      await run.step(`Wait for the window ${window ?? ''}`, () =>
        waitUntil(Math.min(deadline, Date.now() + DAY)),
      );
      continue;
    }
    if (from > Date.now()) await run.window(fqdn, from, () => waitUntil(from));
    if (change.happened) continue;

    const until = Math.min(allowance.until ?? deadline, deadline);
    const label = `Fetch, until ${formatTime(until)} at the latest`;
    const terms = { ...order, bandwidth: bandwidth ?? undefined, until };
    latest = (await run.step(label, () => change.guard(() => fetchMissing(fqdn, label, terms)))) ?? latest;
    // It ended early with files missing: clients have pushed them out again, or the site's clock is ahead.
    if (latest.state === 'incomplete')
      await waitUntil(window === undefined ? Math.min(until, Date.now() + HOUR) : until);
  }
  return latest;
}

/** Gives nothing if the time ran out with no answer. */
async function fetchMissing(
  fqdn: Fqdn,
  label: string,
  order: WarmOrder & { until: number },
): Promise<Readiness | undefined> {
  // The site stops by itself at that time. The rest is for its answer to arrive.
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

function describeMissing(proxies: Readiness[]): string {
  const sum = (field: 'missingBytes' | 'missingFiles'): number =>
    proxies.reduce((total, each) => total + (each[field] ?? 0), 0);
  return `${formatBytes(sum('missingBytes'))} in ${countOf(sum('missingFiles'), 'file')}`;
}
