/** The entry point of a manager's controller container. */

import { readControllerSettings, serveEngine } from '../../adapters/cluster/controller';
import { createLog } from '../../adapters/log';
import { terminationSignal } from '../../adapters/waiting';
import { CERTIFICATES_DIRECTORY, ENGINE_SOCKET } from '../../model/site';
import { runToExit } from '../entry';

runToExit(async () => {
  await serveEngine(
    await readControllerSettings(CERTIFICATES_DIRECTORY),
    ENGINE_SOCKET,
    createLog(),
    terminationSignal(),
  );
});
