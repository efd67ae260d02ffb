import Docker from 'dockerode';
import { ENGINE_SOCKET } from '../../model/site';
import { Engine } from './engine';

export function dockerClient(options: Docker.DockerOptions & { agent?: object }): Docker {
  // dockerode fills every gap from DOCKER_HOST and its kin, which could send us to another engine.
  const unset = { host: undefined, port: undefined, ca: undefined, cert: undefined, key: undefined };
  return new Docker({ ...unset, protocol: 'http', ...options });
}

export function localEngine(socketPath = ENGINE_SOCKET): Engine {
  return new Engine(dockerClient({ socketPath }), socketPath);
}
