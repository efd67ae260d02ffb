import { CancellationScope, continueAsNew, isCancellation, sleep, workflowInfo } from '@temporalio/workflow';
import { FLEET_OPERATIONS } from '../../model/fleet/operations';
import type { Images, SiteOutcome } from '../../model/fleet/upgrade';
import type { ResultOf } from '../../model/operations/table';
import type { NodeName } from '../../model/values/names';
import { countOf } from '../../model/values/text';
import { delegate } from '../lib/delegation';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { READING_ALL, serverSteps } from '../lib/server-calls';

const EVENTS_IN_A_RUN = 2000;

/** Brings node workers and proxies to the server's images: a canary, and then waves. It halts at the first failure. */
export const upgradeFleet = operation(FLEET_OPERATIONS.upgradeFleet, async ({ resume, ...form }, run) => {
  const upgrade = workflowInfo().workflowId;

  const {
    images,
    behind = [],
    warnings = [],
  } = resume
    ? { images: resume.images }
    : await run.onServer('Find what is behind', (server) => server.planUpgrade(form), READING_ALL);
  const sites = resume?.sites ?? [];
  const result = (state: ResultOf<'upgradeFleet'>['state'], ...more: string[]): ResultOf<'upgradeFleet'> => ({
    state,
    sites,
    warnings: [...warnings, ...more],
    images: { node: images.node?.reference, proxy: images.proxy?.reference },
  });
  if (form.dryRun)
    return { ...result('planned'), sites: behind.map((node) => ({ node, state: 'outdated' as const })) };

  try {
    while (workflowInfo().historyLength < EVENTS_IN_A_RUN) {
      const progress = {
        tried: sites.map(({ node }) => node),
        proved: sites.some(({ state }) => state === 'upgraded'),
      };
      const wave = await serverSteps('Choose the next wave', READING_ALL).chooseWave({
        form,
        images,
        upgrade,
        ...progress,
      });
      if (wave.action === 'end') return result('done');
      if (wave.action === 'halt') return result('halted', wave.reason);
      if (wave.action === 'wait')
        await run.step('Wait for a site that is online and in its window', ({ waitFor }) =>
          waitFor({ kind: 'window', name: 'a site', until: new Date(wave.until).toISOString() }, () =>
            sleep(Math.max(wave.until - Date.now(), 1)),
          ),
        );
      else {
        run.say(titleOfWave(wave.action, wave.nodes.length));
        sites.push(
          ...(await Promise.all(
            wave.nodes.map((node) => upgradeOne(run, node, images, wave.action === 'canary')),
          )),
        );
      }
    }
  } catch (error) {
    // Record a halt, so that sites that are still waiting do not upgrade after the cancellation.
    if (isCancellation(error))
      await CancellationScope.nonCancellable(() =>
        serverSteps('Halt').haltUpgrade({ upgrade, node: 'its cancellation' }),
      );
    throw error;
  }
  return continueAsNew({ ...form, resume: { images, sites } });
});

/** The web page groups the steps by these lines. */
function titleOfWave(action: 'canary' | 'wave' | 'leave to catch up', size: number): string {
  if (action === 'canary') return 'The canary';
  return action === 'wave'
    ? `A wave of ${countOf(size, 'node')}`
    : `${countOf(size, 'offline node')}, left to catch up`;
}

async function upgradeOne(
  run: Runbook,
  node: NodeName,
  images: Images,
  canary: boolean,
): Promise<SiteOutcome> {
  const label = `Upgrade ${node}`;
  return run.step(canary ? `${label}, as the canary` : label, async ({ endAs }) => {
    const { operation, state, reason, result } = await delegate(
      'upgradeSite',
      { node, images, upgrade: workflowInfo().workflowId },
      label,
    );
    const outcome = {
      node,
      operation,
      state: state === 'waiting' ? state : 'failed',
      reason,
      ...result,
    } as const;
    if (outcome.state === 'waiting') endAs('deferred', outcome.reason);
    else if (outcome.state === 'failed' || outcome.state === 'skipped') endAs(outcome.state, outcome.reason);
    return outcome;
  });
}
