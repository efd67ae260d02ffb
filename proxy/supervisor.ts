import { spawn } from 'node:child_process';
import { lookup } from 'node:dns/promises';
import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { writeAtomically } from '../adapters/files';
import type { Log } from '../adapters/log';
import { endOf } from '../adapters/programs';
import { SupervisedChild } from '../adapters/supervised-child';
import { fired, firstOf, pause } from '../adapters/waiting';
import { endpointOf } from '../model/addresses';
import { BeachheadError, messageOf } from '../model/errors';
import { PROXY_CACHE_DIRECTORY } from '../model/proxy-files';
import { SECOND } from '../model/quantities';
import type { ProxyConfiguration } from './configuration';
import { renderNginxConfig, RUN_FILES } from './nginx-config';

const SYSTEM_CAS = '/etc/ssl/certs/ca-certificates.crt';
const NGINX_OPTIONS = ['-e', 'stderr', '-c', RUN_FILES.config];

/** Runs nginx until told to stop, and follows the parent's name to new addresses. */
export async function runProxy(proxy: ProxyConfiguration, log: Log, stop: AbortSignal): Promise<void> {
  const { host } = endpointOf(proxy.parent);
  const resolveParent = async (): Promise<string[] | undefined> => {
    try {
      return (await lookup(host, { all: true })).map(({ address }) => address).sort();
    } catch (error) {
      log.warn(`Cannot resolve the parent, ${host}: ${messageOf(error)}`);
      return undefined;
    }
  };
  const configure = (parentAddresses: string[]): Promise<void> =>
    writeAtomically(
      RUN_FILES.config,
      renderNginxConfig(proxy, { parentAddresses, ipv6: existsSync('/proc/net/if_inet6') }),
    );

  // A site whose link is down must not keep its cache waiting for DNS.
  let addresses = (await Promise.race([resolveParent(), pause(3 * SECOND)])) ?? [];
  await writeAtomically(RUN_FILES.certificate, proxy.certificate);
  await writeAtomically(RUN_FILES.key, proxy.key);
  await writeAtomically(
    RUN_FILES.parentCas,
    [...proxy.parentCas, await readFile(SYSTEM_CAS, 'utf8')].join('\n'),
  );
  await configure(addresses);
  await mkdir(PROXY_CACHE_DIRECTORY, { recursive: true });
  // A configuration that can never work should end the container, not restart nginx for ever.
  const check = spawn('nginx', [...NGINX_OPTIONS, '-qt'], { stdio: 'inherit' });
  await endOf(check);
  if (check.exitCode !== 0) throw new BeachheadError('Misconfigured', 'nginx cannot use this configuration.');

  const nginx = new SupervisedChild(['nginx', ...NGINX_OPTIONS], 'inherit', log);
  log.info(`Serving ${proxy.fqdn} from ${proxy.parent.href}`);
  while (!stop.aborted) {
    await pause(addresses.length > 0 ? 30 * SECOND : 3 * SECOND, stop);
    const found = await firstOf(stop, [resolveParent, (signal) => fired(signal).then(() => undefined)]);
    if (!found || found.join() === addresses.join()) continue;
    addresses = found;
    await configure(addresses);
    nginx.signal('SIGHUP');
  }
  await nginx.stop('SIGQUIT', 10 * SECOND);
}
