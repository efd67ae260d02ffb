import { CancellationScope, isCancellation, type ActivityOptions } from '@temporalio/workflow';
import type { JoinRequest } from '../../../model/nodes/join';
import type { NodeName } from '../../../model/values/names';
import { runBootstrapTask } from '../../clusters/steps/bootstrap-task';
import { Cluster } from '../../clusters/steps/cluster';
import { asFailure, isTransient, reasonOf } from '../../lib/failures';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';

/** These server activities act on a remote engine and may be slow, so a cancellation does not wait for them. */
const ON_REMOTE_ENGINE: ActivityOptions = { startToCloseTimeout: '24 hours', cancellationType: 'TRY_CANCEL' };

/** The delivery of one join secret. Its fields are set in the background while the workflow waits. */
export interface Delivery {
  /** The worker's message, if the gateway refused the secret. */
  refusal?: string;
  /** A failure that another attempt would not fix, such as a wrong SSH key. */
  error?: Error;
  stop: () => void;
}

/** Delivers one attempt's secret, and returns the worker's message if the secret is refused. */
type Deliver = (attempt: number) => Promise<string | undefined>;

/**
 * Delivers through the host's engine. The worker is started once, outside any one attempt, because transferring its
 * image may take longer than a secret lasts.
 */
function toEngine(
  run: Runbook,
  { name, engineSecret }: JoinRequest,
  engine: string,
  invitation: string,
  scope: CancellationScope,
): Deliver {
  let started: Promise<void> | undefined;
  return async (attempt) => {
    await (started ??= scope.run(() =>
      run.onServer(
        `Start the worker on ${engine}`,
        (server) => server.startWorker({ engine, engineSecret }),
        ON_REMOTE_ENGINE,
      ),
    ));
    return serverSteps(`Deliver secret ${attempt}`, ON_REMOTE_ENGINE).deliverSecret({
      engine,
      engineSecret,
      name,
      invitation,
      attempt,
    });
  };
}

/** Delivers through a Swarm manager. If the swarm has no quorum, only this attempt fails, and not the whole join. */
function throughSwarm(
  run: Runbook,
  { name, cluster = '' }: JoinRequest,
  id: string,
  invitation: string,
): Deliver {
  return async (attempt) => {
    const share = (slot: string, manager: NodeName): Promise<void> =>
      serverSteps(`Share secret ${attempt}`).shareSecret({ slot, manager, name, invitation, attempt });
    try {
      return (await runBootstrapTask(await Cluster.read(run, cluster), id, share)).refusal;
    } catch (error) {
      if (isTransient(error)) return reasonOf(error);
      throw error;
    }
  };
}

/** Delivers a join's secrets to its host, if the server can reach it through an engine or a swarm. */
export function tokenDelivery(
  run: Runbook,
  request: JoinRequest,
  invitation: string,
  scope: CancellationScope,
): (attempt: number) => Delivery {
  const { engine, swarmNode } = request;
  const send =
    engine === undefined
      ? swarmNode && throughSwarm(run, request, swarmNode, invitation)
      : toEngine(run, request, engine, invitation, scope);
  if (!send) return () => ({ stop: () => undefined });

  return (attempt) => {
    const own = new CancellationScope({ parent: scope, cancellable: true });
    const delivery: Delivery = {
      stop: () => {
        own.cancel();
      },
    };
    const deliver = async (): Promise<void> => {
      delivery.refusal = await send(attempt);
    };
    own.run(deliver).catch((error: unknown) => {
      if (!isCancellation(error)) delivery.error = asFailure(error);
    });
    return delivery;
  };
}
