import type { Engine } from '../../adapters/engine/engine';
import { awaitJoinStatus, deliverToken, ensureWorker } from '../../adapters/engine/worker-container';
import { firstOf, pause } from '../../adapters/system/waiting';
import { WORKER_CONTAINER, type JoinStatus } from '../../model/sites/engine';
import { MINUTE } from '../../model/values/quantities';

const STAY_FOR = 2 * MINUTE;

/** The end of the pasted line: starts the worker, hands it the token, and stays to tell how it went. */
export async function install(
  engine: Engine,
  { image, socket, token }: { image: string; socket: string | undefined; token: string },
  stop: AbortSignal,
): Promise<void> {
  await ensureWorker(engine, image, socket);
  await deliverToken(engine, token);

  let told = '';
  const final = ({ state, code, message }: JoinStatus): boolean => {
    if (state !== 'retrying' || code === 'WrongClock') return state !== 'delivered';
    if (message !== told) console.error((told = message));
    return false;
  };
  const status = await firstOf<JoinStatus | undefined>(stop, [
    (signal) => awaitJoinStatus(engine, final, signal),
    (signal) => pause(STAY_FOR, signal).then(() => undefined),
  ]);
  if (!status)
    throw new Error(`Not joined yet. The worker keeps trying: see "docker logs ${WORKER_CONTAINER}".`);
  if (status.state !== 'joined') throw new Error(status.message);
  console.log(status.message);
}
