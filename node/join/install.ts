import type { Engine } from '../../adapters/engine/engine';
import { awaitJoinStatus, deliverToken, ensureWorker } from '../../adapters/engine/worker-container';
import { firstOf, pause } from '../../adapters/system/waiting';
import { NO_ACCESS_FILE } from '../../model/nodes/access';
import { CERTIFICATES_DIRECTORY, WORKER_CONTAINER, type JoinStatus } from '../../model/sites/engine';
import { MINUTE } from '../../model/values/quantities';

const WAIT_FOR_JOIN = 2 * MINUTE;

interface Installation {
  image: string;
  socket: string | undefined;
  token: string;
  refusesAccess: boolean;
}

/** The last step of the pasted join command: starts the worker, gives it the token, and reports the outcome. */
export async function install(
  engine: Engine,
  { image, socket, token, refusesAccess }: Installation,
  stop: AbortSignal,
): Promise<void> {
  await ensureWorker(engine, image, socket);
  // Before the token, so that the host is never in the fleet without its refusal.
  if (refusesAccess) {
    const content = 'This host takes no command and no tunnel from its fleet.\n';
    await engine.writeFiles(WORKER_CONTAINER, CERTIFICATES_DIRECTORY, [
      { name: NO_ACCESS_FILE, mode: 0o600, content },
    ]);
    console.log('This host refuses commands and tunnels until Beachhead is uninstalled.');
  }
  await deliverToken(engine, token);

  let lastShown = '';
  const final = ({ state, code, message }: JoinStatus): boolean => {
    if (state !== 'retrying' || code === 'WrongClock' || code === 'AwaitingApproval')
      return state !== 'delivered';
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
  if (status.state !== 'joined' && status.code !== 'AwaitingApproval') throw new Error(status.message);
  console.log(status.message);
}
