/** The entry point of the proxy image. */
import { createLog } from '../../adapters/log';
import { terminationSignal } from '../../adapters/waiting';
import { PROXY_CONFIG_DIRECTORY } from '../../model/proxy-files';
import { readConfiguration } from '../../proxy/configuration';
import { runProxy } from '../../proxy/supervisor';
import { runToExit } from '../entry';

runToExit(async () =>
  runProxy(await readConfiguration(PROXY_CONFIG_DIRECTORY), createLog(), terminationSignal()),
);
