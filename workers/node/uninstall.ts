/** `beachhead uninstall`, which runs on the host and not in the node image. */
import { existsSync } from 'node:fs';
import { localEngine } from '../../adapters/engine/connect';
import { invalid } from '../../model/errors';
import { BOOT_UNIT, HOST_SOCKETS } from '../../model/sites/engine';
import { uninstall } from '../../node/join/uninstall';

export function uninstallHere(options: { keepImages: boolean }): Promise<string[]> {
  const named = process.env.DOCKER_HOST;
  if (named && !named.startsWith('unix://'))
    throw invalid('DOCKER_HOST: names another machine; run this on the host itself');
  const isPodman =
    existsSync(BOOT_UNIT) || (!existsSync(HOST_SOCKETS.docker) && existsSync(HOST_SOCKETS.podman));
  const socket = named ? named.slice('unix://'.length) : HOST_SOCKETS[isPodman ? 'podman' : 'docker'];
  return uninstall(localEngine(socket), options);
}
