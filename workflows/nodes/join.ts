import { CancellationScope, condition, isCancellation, uuid4, workflowInfo } from '@temporalio/workflow';
import { BeachheadError } from '../../model/errors';
import { pauseBefore, type Claim, type JoinRequest } from '../../model/nodes/join';
import { NODE_OPERATIONS } from '../../model/nodes/operations';
import type { Fqdn, NodeName } from '../../model/values/names';
import { formatDuration, millisecondsOf } from '../../model/values/quantities';
import { Cluster } from '../clusters/steps/cluster';
import { enrol, reconcile } from '../clusters/steps/reconcile';
import { asFailure, reasonOf } from '../lib/failures';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { summaryOf } from '../lib/server-calls';
import { rekeyProxiesOf } from '../proxies/steps/revisions';
import { Admission } from './steps/admission';
import { completeJoin } from './steps/completion';
import { tokenDelivery } from './steps/token-delivery';

/**
 * Makes a host a node, and puts it in its cluster. Until the host has joined, a newer join for the same name cancels
 * this one.
 */
export const join = operation(NODE_OPERATIONS.join, async (request, run) => {
  const { name } = request;
  const admission = new Admission(name);
  const { invitation } = admission;

  const { cluster, removed, restored } = await holding(run, { kind: 'node', name }, 'evict', async () => {
    let cluster: string | undefined;
    const removed = await completeJoin(run, name, invitation, async () => {
      const operation = workflowInfo().workflowId;
      cluster = await run.onServer("Write the node's record", (server) =>
        server.openJoin({ request, operation, invitation }),
      );
      if (request.replace) await distrustOldHost(run, name);
      const winner = await awaitHost(run, request, admission);
      admission.incarnation = await admit(run, name, winner);
    });
    return { cluster, removed, restored: await restoreProxies(run, name) };
  });

  // Lock order: a cluster's lock is taken before a node's, so the node's lock has been released by here.
  if (cluster !== undefined) {
    await Cluster.holding(run, cluster, 'wait', (held) => enrol(held, name, request));
    await reconcile(run, cluster, name);
  }
  if (restored.failure) throw restored.failure;
  return { name, state: 'ready' as const, removed, proxies: restored.proxies, cluster };
});

/** The old host may be stolen, so revoking it and rekeying its proxies cannot be cancelled halfway. */
function distrustOldHost(run: Runbook, name: NodeName): Promise<void> {
  return CancellationScope.nonCancellable(async () => {
    await run.onServer("Revoke the old host's identity", (server) =>
      server.revokeNode({ name, reason: 'replaced' }),
    );
    await rekeyProxiesOf(run, name, 'keep');
  });
}

/** Offers one secret after another until a host claims the name. */
async function awaitHost(run: Runbook, request: JoinRequest, admission: Admission): Promise<Claim> {
  const { name, attempts, ttl } = request;
  const deliveries = new CancellationScope();
  const deliver = tokenDelivery(run, request, admission.invitation, deliveries);
  let outcome = '';
  try {
    for (let attempt = 1; attempt <= attempts; attempt++) {
      if (attempt > 1) {
        const summary = `Back off for ${formatDuration(pauseBefore(attempt))}`;
        await condition(
          () => admission.waitingRequests > 0 || admission.winner !== undefined,
          pauseBefore(attempt),
          {
            summary,
          },
        );
      }
      const label = `Attempt ${attempt} of ${attempts}: offer a secret for ${ttl}`;
      await run.step(label, async ({ endAs, waitFor }) => {
        admission.offer = {
          invitation: admission.invitation,
          attempt,
          expiresAt: Date.now() + millisecondsOf(ttl),
        };
        const delivery = deliver(attempt);
        const hasOutcome = (): boolean =>
          (admission.winner ?? delivery.refusal ?? delivery.error) !== undefined;
        await waitFor({ kind: 'join', name }, () =>
          condition(hasOutcome, millisecondsOf(ttl), { summary: summaryOf(label) }),
        );
        admission.offer = undefined;
        delivery.stop();
        if (!admission.winner && delivery.error) throw delivery.error;
        outcome = delivery.refusal === undefined ? 'expired unused' : `was refused (${delivery.refusal})`;
        if (!admission.winner) endAs('skipped', `it ${outcome}`);
      });
      if (admission.winner) return admission.winner;
    }
  } finally {
    admission.offer = undefined;
    deliveries.cancel();
  }
  const advice = `Run "beachhead node token ${name}" to start again.`;
  const count = attempts === 1 ? '1 attempt' : `${attempts} attempts`;
  throw new BeachheadError(
    'JoinGaveUp',
    `${name} did not join in ${count}; the last secret ${outcome}. ${advice}`,
  );
}

async function admit(run: Runbook, name: NodeName, winner: Claim): Promise<string> {
  if (winner.by === 'certificate') {
    return run.step('Skip the exchange: the host has a valid certificate', () =>
      Promise.resolve(winner.incarnation),
    );
  }
  const identity = { incarnation: uuid4(), keyDigest: winner.keyDigest, invitation: winner.invitation };
  await run.onServer("Bind the name to the host's key", (server) => server.admitNode({ name, identity }));
  return identity.incarnation;
}

/**
 * Starts the node's proxies. A failure is returned and not thrown, so that it stops neither the other proxies nor the
 * node's joining its cluster.
 */
async function restoreProxies(run: Runbook, name: NodeName): Promise<{ proxies: Fqdn[]; failure?: Error }> {
  const proxies = await run.onServer("List the node's proxies", (server) => server.listProxiesOn({ name }));
  const failures: string[] = [];
  for (const fqdn of proxies) {
    try {
      await run.child(`Run ${fqdn}`, 'restoreProxy', { fqdn });
    } catch (error) {
      if (CancellationScope.current().consideredCancelled) throw error;
      // If the child alone was cancelled, its proxy is being removed, which is no failure.
      if (!isCancellation(error)) failures.push(reasonOf(error));
    }
  }
  if (failures.length === 0) return { proxies };
  const advice = 'Fix the cause, then run "beachhead proxy set FQDN" for each.';
  const lines = [`${name} has joined, but not all of its proxies run. ${advice}`, ...failures];
  return { proxies, failure: asFailure(new BeachheadError('NotServing', lines.join('\n'))) };
}
