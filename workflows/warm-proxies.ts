import { executeChild, isCancellation, sleep, uuid4, workflowInfo } from '@temporalio/workflow';
import {
  describeTargets,
  pathOnProxy,
  readinessOf,
  survey,
  warmRequest,
  type Readiness,
  type Target,
  type WarmOrder,
  type WarmResult,
} from '../model/proxy-jobs';
import { HOUR, millisecondsOf, SECOND } from '../model/quantities';
import { countOf, formatBytes, formatTime } from '../model/text';
import { accept, checked, reasonOf, timeoutOf } from './lib/failures';
import { askProxy, proxySteps } from './lib/proxy-steps';
import { Runbook, summaryOf } from './lib/runbook';

/** Fills caches with the newest packages. It changes no record, so it takes no lock. */
export async function warmProxies(input: unknown): Promise<WarmResult> {
  const request = accept(warmRequest, input);
  const { architectures, dryRun } = request;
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
      const before = await askProxy(run, fqdn, `Find what ${fqdn} lacks`, async (proxy, note) => {
        const found = readinessOf(fqdn, await checked(survey, proxy.surveyCache(order)));
        note(`${describeMissing([found])}, of ${formatBytes(found.bytes ?? 0)}`);
        return found;
      });
      return { target, order, before };
    }),
  );
  const due = jobs.map(({ before }) => before).filter(({ state }) => state === 'incomplete');
  await run.step(`To fetch: ${describeMissing(due)}`, () => Promise.resolve());

  const proxies = await Promise.all(
    jobs.map(async (job) =>
      dryRun || job.before.state !== 'incomplete' ? job.before : fill(run, { ...job, deadline }),
    ),
  );
  return { ready: proxies.every(({ state }) => state === 'ready'), dryRun, proxies, warnings: [] };
}

interface Filling {
  target: Target;
  order: WarmOrder;
  before: Readiness;
  deadline: number;
}

/** Each proxy has a workflow of its own, so that a week of windows at many sites fits in the histories. */
async function fill(run: Runbook, filling: Filling): Promise<Readiness> {
  const { target, before } = filling;
  const { fqdn, bandwidth, window } = target;
  const terms = [bandwidth && `at most ${bandwidth}`, window && `in the window ${window}`].filter(Boolean);
  const options = { workflowId: `fillProxy-${uuid4()}`, staticSummary: summaryOf(`Fill ${fqdn}`) };
  try {
    const after = await run.step(`Fill ${fqdn}`, (note) => {
      if (terms.length > 0) note(terms.join(', '));
      return executeChild(fillProxy, { ...options, args: [filling] });
    });
    return { ...after, fetchedBytes: Math.max(0, (before.missingBytes ?? 0) - (after.missingBytes ?? 0)) };
  } catch (error) {
    if (isCancellation(error)) throw error;
    return { ...before, state: 'failed', reason: reasonOf(error) };
  }
}

/** Fetches in each of the site's windows until all is there. Outages are waited out, up to the deadline. */
export async function fillProxy({
  target: { fqdn, window },
  order,
  before,
  deadline,
}: Filling): Promise<Readiness> {
  const run = new Runbook(`Fill ${fqdn}`, { proxy: fqdn });
  let latest = before;
  while (latest.state === 'incomplete') {
    const span =
      window === undefined
        ? { from: Date.now(), until: deadline }
        : await run.onServer('Find the next window', (server) => server.findWindow({ window }));
    if (span.from >= deadline) {
      const when = window === undefined ? '' : ` The next window opens at ${formatTime(span.from)}.`;
      return { ...latest, reason: `The time ran out.${when}` };
    }
    if (span.from > Date.now())
      await run.step(`Wait for the window, until ${formatTime(span.from)}`, () => sleepUntil(span.from));

    const until = Math.min(span.until, deadline);
    const label = `Fetch, until ${formatTime(until)} at the latest`;
    latest = await run.step(label, async () => {
      // The site stops by itself at that time. The rest is for its answer to arrive.
      const limit = Math.max(0, until - Date.now()) + 30 * SECOND;
      const proxy = proxySteps(fqdn, label, { scheduleToCloseTimeout: limit, startToCloseTimeout: limit });
      try {
        return readinessOf(fqdn, await checked(survey, proxy.fillCache({ ...order, until })));
      } catch (error) {
        if (timeoutOf(error) === undefined && Date.now() < until) throw error;
        return latest;
      }
    });
    // It ended early with files missing: clients have pushed them out again, or the site's clock is ahead.
    if (latest.state === 'incomplete')
      await sleepUntil(window === undefined ? Math.min(until, Date.now() + HOUR) : until);
  }
  return latest;
}

async function sleepUntil(time: number): Promise<void> {
  if (time > Date.now()) await sleep(time - Date.now());
}

function describeMissing(proxies: Readiness[]): string {
  const sum = (field: 'missingBytes' | 'missingFiles'): number =>
    proxies.reduce((total, each) => total + (each[field] ?? 0), 0);
  return `${formatBytes(sum('missingBytes'))} in ${countOf(sum('missingFiles'), 'file')}`;
}
