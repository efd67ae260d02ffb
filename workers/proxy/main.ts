/** The entry point of the proxy image. */
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { terminationSignal } from '../../adapters/system/waiting';
import { PROXY_CONFIG_DIRECTORY, PROXY_HEALTH_PATH } from '../../model/proxies/files';
import { SECOND } from '../../model/values/quantities';
import { readConfiguration } from '../../proxy/configuration';
import { runProxy } from '../../proxy/supervisor';
import { runToExit } from '../entry';

/** Passes if nginx and the cache both answer. A parent that is down does not make the container unhealthy. */
async function checkHealth(): Promise<void> {
  const { ports } = await readConfiguration(PROXY_CONFIG_DIRECTORY);
  const url = `http://127.0.0.1:${ports.http}${PROXY_HEALTH_PATH}`;
  const [{ statusCode }] = (await once(
    get(url, { signal: AbortSignal.timeout(5 * SECOND) }),
    'response',
  )) as [IncomingMessage];
  if (statusCode !== 200) throw new Error(`The proxy answers ${String(statusCode)}.`);
}

runToExit(() => {
  const [command = 'run'] = process.argv.slice(2);
  if (command === 'run') return runProxy(PROXY_CONFIG_DIRECTORY, __dirname, terminationSignal());
  return command === 'health'
    ? checkHealth()
    : Promise.reject(new Error('The commands are "run" and "health".'));
});
