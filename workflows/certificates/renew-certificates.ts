import { CancellationScope, continueAsNew, uuid4 } from '@temporalio/workflow';
import { CERTIFICATE_OPERATIONS } from '../../model/certificates/operations';
import {
  pathOf,
  subjectsOf,
  type Job,
  type Outcome,
  type Renewal,
  type Tally,
} from '../../model/certificates/requests';
import { shortfallOf } from '../../model/operations/shortfall';
import type { ResultOf } from '../../model/operations/table';
import { countOf } from '../../model/values/text';
import { runChild, startDetached } from '../lib/children';
import { reasonOf } from '../lib/failures';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { READING_ALL } from '../lib/server-calls';
import { alert, renew } from './steps/renewal';

const MAX_OUTCOMES = 200;

/** Renews a name's certificates now or, with no name, all that are due. The server's Schedule starts it. */
export const renewCertificates = operation(
  CERTIFICATE_OPERATIONS.renewCertificates,
  async ({ name, role, wait, resume }, run) => {
    if (name === undefined) return sweep(run, wait, resume);

    const jobs = await run.onServer('Find its certificates', (server) => server.planRenewal({ name, role }));
    for (const job of jobs) run.concerns(subjectsOf(job));
    const outcomes: Outcome[] = [];
    for (const job of jobs) outcomes.push(await renew(run, job, 'manual'));
    return { checked: jobs.length, due: jobs.length, outcomes, warnings: [] };
  },
);

async function sweep(
  run: Runbook,
  wait: boolean,
  before: (Tally & { after: string }) | undefined,
): Promise<ResultOf<'renewCertificates'>> {
  const { checked, jobs, troubled, next } = await run.onServer(
    'Find what is due',
    (server) => server.surveyCertificates({ after: before?.after }),
    READING_ALL,
  );
  const outcomes =
    jobs.length === 0
      ? []
      : await run.step(`Start ${countOf(jobs.length, 'renewal')}`, async ({ endAs }) => {
          const ended = (await Promise.all(jobs.map(wait ? renewAndWait : startRenewal))).flat();
          const shortfall = shortfallOf('renewCertificates', {
            checked,
            due: jobs.length,
            outcomes: ended,
            warnings: [],
          });
          if (shortfall) endAs(shortfall.failed ? 'failed' : 'deferred', shortfall.message);
          return ended;
        });
  const warnings = troubled.length === 0 ? [] : await alert(run, troubled);

  const tally = {
    checked: checked + (before?.checked ?? 0),
    due: jobs.length + (before?.due ?? 0),
    outcomes: worstOf([...(before?.outcomes ?? []), ...outcomes]),
    renewals: [...(before?.renewals ?? []), ...renewalsOf(jobs, outcomes)].slice(0, MAX_OUTCOMES),
  };
  if (next !== undefined) await continueAsNew({ wait, resume: { ...tally, after: next } });
  return { ...tally, warnings };
}

/**
 * Starts a renewal that outlives the sweep, so that a slow site delays neither other sites nor the next sweep. The
 * fixed workflow id prevents a duplicate.
 */
async function startRenewal(job: Job): Promise<Outcome[]> {
  await startDetached('renewOne', { ...job, patient: true }, { workflowId: `renewal/${pathOf(job)}` });
  return [];
}

async function renewAndWait(job: Job): Promise<Outcome[]> {
  try {
    return [
      await runChild('renewOne', job, {
        workflowId: `renewal-${uuid4()}`,
        parentClosePolicy: 'REQUEST_CANCEL',
      }),
    ];
  } catch (error) {
    if (CancellationScope.current().consideredCancelled) throw error;
    // The child alone was cancelled, which happens when its proxy's removal takes the lock.
    return [{ role: job.role, name: job.name, state: 'busy', reason: reasonOf(error) }];
  }
}

/** A job with no outcome has only been started. */
function renewalsOf(jobs: Job[], outcomes: Outcome[]): Renewal[] {
  const states = new Map(outcomes.map((each) => [pathOf(each), each.state]));
  return jobs.flatMap(({ role, name, reason }) => {
    const state = states.get(pathOf({ role, name })) ?? 'started';
    return state === 'renewed' || state === 'started' ? { role, name, reason, state } : [];
  });
}

/** The list is capped, so the worst outcomes come first and a failure is never cut off. Successes are left out. */
function worstOf(outcomes: Outcome[]): Outcome[] {
  return (['failed', 'busy', 'offline', 'stored'] as const)
    .flatMap((state) => outcomes.filter((each) => each.state === state))
    .slice(0, MAX_OUTCOMES);
}
