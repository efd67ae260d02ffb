/** Manages the node worker's container, both for a pasted join command and for a join that the server performs. */
import { BeachheadError } from '../../model/errors';
import {
  CERTIFICATES_DIRECTORY,
  CERTIFICATES_VOLUME,
  ENGINE_SOCKET,
  HOST_SOCKETS,
  JOIN_STATUS_FILE,
  joinStatus,
  LABEL,
  TOKEN_FILE,
  WORKER_CONTAINER,
  type JoinStatus,
} from '../../model/sites/engine';
import { pollFor } from '../system/waiting';
import { BOUNDED_LOG, type Engine } from './engine';

/** Keeps a worker that already runs this image. `socket` is the engine's socket as the host sees it. */
export async function ensureWorker(
  engine: Engine,
  image: string,
  socket = HOST_SOCKETS.docker,
): Promise<void> {
  await engine.ensureVolume(CERTIFICATES_VOLUME, { [LABEL.role]: 'certificates' });
  const isUpToDate =
    (await engine.container(WORKER_CONTAINER))?.labels[LABEL.source] === image &&
    (await engine.inspect(WORKER_CONTAINER)).Mounts.some(({ Destination }) => Destination === ENGINE_SOCKET);
  if (!isUpToDate) {
    await engine.removeContainer(WORKER_CONTAINER);
    await engine.create({
      name: WORKER_CONTAINER,
      Image: image,
      Labels: { [LABEL.role]: 'worker', [LABEL.source]: image },
      HostConfig: {
        // Host networking lets the worker check that a proxy's ports are free, and reach the proxy as clients do.
        NetworkMode: 'host',
        Binds: [`${socket}:${ENGINE_SOCKET}`, `${CERTIFICATES_VOLUME}:${CERTIFICATES_DIRECTORY}`],
        RestartPolicy: { Name: 'unless-stopped' },
        // SELinux would otherwise keep it from the socket.
        SecurityOpt: ['label=disable'],
        LogConfig: BOUNDED_LOG,
      },
    });
  }
  await engine.start(WORKER_CONTAINER);
}

/** Starts the host's worker, creating it from `image` if there is none. An existing worker keeps its own image. */
export async function startWorkerIfStopped(engine: Engine, image: string): Promise<void> {
  if (await engine.container(WORKER_CONTAINER)) await engine.start(WORKER_CONTAINER);
  else await ensureWorker(engine, image);
}

/** The image for the containers that a worker starts. It is the only image that is sure to be on the host. */
export async function imageOfWorker(engine: Engine): Promise<string> {
  return (await engine.inspect(WORKER_CONTAINER)).Config.Image;
}

/** The engine's socket as the host has it, by a container's mounts. A worker of release 1 has it under /var/run. */
export async function socketOf(engine: Engine, container: string): Promise<string> {
  const { Mounts } = await engine.inspect(container);
  return Mounts.find(({ Destination }) => Destination.endsWith(ENGINE_SOCKET))?.Source ?? HOST_SOCKETS.docker;
}

/** Delivers a join token to the worker, and waits for the outcome. Returns the reason if the token is refused. */
export async function tryToken(
  engine: Engine,
  token: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  await deliverToken(engine, token);
  const { state, code, message } = await awaitJoinStatus(
    engine,
    (seen) => seen.state !== 'delivered',
    signal,
  );
  if (state === 'retrying') throw new BeachheadError(code === 'WrongClock' ? code : 'Unavailable', message);
  return state === 'refused' ? message : undefined;
}

export function deliverToken(engine: Engine, token: string): Promise<void> {
  // The status is reset first, so that whatever is read there next is about this token.
  const status: JoinStatus = { state: 'delivered', message: 'The worker has not answered yet.' };
  return engine.writeFiles(WORKER_CONTAINER, CERTIFICATES_DIRECTORY, [
    { name: JOIN_STATUS_FILE, mode: 0o600, content: JSON.stringify(status) },
    { name: TOKEN_FILE, mode: 0o600, content: `${token}\n` },
  ]);
}

/** Polls the worker's join status file until `wanted` accepts the status. */
export function awaitJoinStatus(
  engine: Engine,
  wanted: (status: JoinStatus) => boolean,
  signal: AbortSignal,
): Promise<JoinStatus> {
  const look = async (): Promise<JoinStatus | undefined> => {
    const file = await engine.readSmallFile(
      WORKER_CONTAINER,
      `${CERTIFICATES_DIRECTORY}/${JOIN_STATUS_FILE}`,
    );
    const status = file?.length ? joinStatus.parse(JSON.parse(file.toString())) : undefined;
    return status && wanted(status) ? status : undefined;
  };
  return pollFor(look, 400, signal);
}
