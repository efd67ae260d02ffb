/** The entry point of a manager's controller container. */

import { createLog } from '../../adapters/system/log';
import { terminationSignal } from '../../adapters/system/waiting';
import { CERTIFICATES_DIRECTORY, ENGINE_SOCKET } from '../../model/sites/engine';
import { readControllerSettings, serveEngine } from '../../node/cluster/controller';
import { runToExit } from '../entry';

runToExit(async () => {
  await serveEngine(
    await readControllerSettings(CERTIFICATES_DIRECTORY),
    ENGINE_SOCKET,
    createLog(),
    terminationSignal(),
  );
});
