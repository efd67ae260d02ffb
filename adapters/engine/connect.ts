import Docker from 'dockerode';
import { ENGINE_SOCKET } from '../../model/sites/engine';
import { SECOND } from '../../model/values/quantities';
import { EngineCalls } from './calls';
import { Engine } from './engine';

export function dockerClient(options: Docker.DockerOptions & { agent?: object }): Docker {
  // dockerode takes any missing option from DOCKER_HOST and related variables, which could name another engine.
  const unset = { host: undefined, port: undefined, ca: undefined, cert: undefined, key: undefined };
  return new Docker({ ...unset, protocol: 'http', ...options });
}

export function localEngine(socketPath = ENGINE_SOCKET, hangsAfter = 30 * SECOND): Engine {
  return new Engine(new EngineCalls(dockerClient({ socketPath }), socketPath, hangsAfter));
}
