import { CancellationScope, isCancellation, type ActivityOptions } from '@temporalio/workflow';
import type { JoinRequest } from '../../model/join';
import { asFailure } from './failures';
import { serverSteps, type Runbook } from './runbook';

/** These steps work on a site, so a cancellation does not wait for them. */
const OVER_THE_LINK: ActivityOptions = { startToCloseTimeout: '24 hours', cancellationType: 'TRY_CANCEL' };

/** One secret on its way. Its fields fill in as the workflow waits. */
export interface Delivery {
  /** The worker's words, if the gateway refused it. */
  refusal?: string;
  /** What no further attempt would mend, such as a wrong SSH key. */
  error?: Error;
  stop: () => void;
}

/**
 * Carries a join's secrets to its engine, if it has one. The worker is started once, beside the attempts,
 * because its image may take longer to cross the link than one secret lasts.
 */
export function courier(
  run: Runbook,
  { name, engine, engineSecret }: JoinRequest,
  invitation: string,
  scope: CancellationScope,
): (attempt: number) => Delivery {
  if (engine === undefined) return () => ({ stop: () => undefined });

  let started: Promise<void> | undefined;
  const startWorker = (): Promise<void> =>
    (started ??= scope.run(() =>
      run.onServer(
        `Start the worker on ${engine}`,
        (server) => server.startWorker({ engine, engineSecret }),
        OVER_THE_LINK,
      ),
    ));

  return (attempt) => {
    const own = new CancellationScope({ parent: scope, cancellable: true });
    const delivery: Delivery = {
      stop: () => {
        own.cancel();
      },
    };
    const deliver = async (): Promise<void> => {
      await startWorker();
      const server = serverSteps(`Deliver secret ${attempt}`, OVER_THE_LINK);
      delivery.refusal = await server.deliverSecret({ engine, engineSecret, name, invitation, attempt });
    };
    own.run(deliver).catch((error: unknown) => {
      if (!isCancellation(error)) delivery.error = asFailure(error);
    });
    return delivery;
  };
}
