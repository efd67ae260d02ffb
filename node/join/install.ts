import type { Engine } from '../../adapters/engine/engine';
import { awaitJoinStatus, deliverToken, ensureWorker } from '../../adapters/engine/worker-container';
import { firstOf, pause } from '../../adapters/system/waiting';
import { WORKER_CONTAINER, type JoinStatus } from '../../model/sites/engine';
import { MINUTE } from '../../model/values/quantities';

const WAIT_FOR_JOIN = 2 * MINUTE;

/** The last step of the pasted join command: starts the worker, gives it the token, and reports the outcome. */
export async function install(
  engine: Engine,
  { image, socket, token }: { image: string; socket: string | undefined; token: string },
  stop: AbortSignal,
): Promise<void> {
  await ensureWorker(engine, image, socket);
  await deliverToken(engine, token);

  let lastShown = '';
  const final = ({ state, code, message }: JoinStatus): boolean => {
    if (state !== 'retrying' || code === 'WrongClock') return state !== 'delivered';
    if (message !== lastShown) console.error((lastShown = message));
    return false;
  };
  const status = await firstOf<JoinStatus | undefined>(stop, [
    (signal) => awaitJoinStatus(engine, final, signal),
    (signal) => pause(WAIT_FOR_JOIN, signal).then(() => undefined),
  ]);
  if (!status)
    throw new Error(
      `Not joined yet. The worker keeps trying: see the log of the container ${WORKER_CONTAINER}.`,
    );
  if (status.state !== 'joined') throw new Error(status.message);
  console.log(status.message);
}
