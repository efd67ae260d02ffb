import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { isUdpPortFree, tryPort } from '../adapters/system/ports';
import { runProgram } from '../adapters/system/programs';
import { SupervisedChild } from '../adapters/system/supervised-child';
import { pause } from '../adapters/system/waiting';
import { BeachheadError } from '../model/errors';
import { MAX_TFTP_TRANSFERS } from '../model/limits';
import { TFTP_PORT } from '../model/proxies/files';
import { SECOND } from '../model/values/quantities';
import { readConfiguration } from './configuration';
import { FILES, RUN, TFTP_ROOT, USERS } from './layout';
import { renderNginxConfig } from './nginx-config';
import { handOver, prepareRuntimeDirectories } from './runtime-directories';
import { createServiceLog, withoutQueries, writeServiceLog } from './service-log';
import { runSsh } from './ssh/service';
import { RenewedFiles } from './tls/renewed';
import { ServingCertificate } from './tls/serving-certificate';
import { asUser } from './users';

/** With Node's default flags, the idle container uses about 50% more memory. */
const NODE = [process.execPath, '--optimize-for-size', '--liftoff-only', '--v8-pool-size=1', '--expose-gc'];

/** The Salt broker only hands messages from one socket to another, so V8's compilers would cost memory for nothing. */
const WITHOUT_COMPILERS = ['--no-opt', '--no-maglev', '--no-sparkplug'];

const NGINX = [...asUser(USERS.web, '+net_bind_service'), 'nginx', '-e', 'stderr', '-c'];

/** TFTP and nothing else. Replies from any port but 69 would not find their way back through a published port. */
const DNSMASQ = [
  'dnsmasq',
  '--keep-in-foreground',
  '--conf-file=/dev/null',
  '--pid-file=',
  '--log-facility=-',
  '--port=0',
  '--enable-tftp',
  `--tftp-root=${TFTP_ROOT}`,
  '--tftp-no-fail',
  '--tftp-single-port',
  `--tftp-max=${MAX_TFTP_TRANSFERS}`,
];

/** Runs the container's services until told to stop. `programs` is the folder of their bundles. */
export async function runProxy(directory: string, programs: string, stop: AbortSignal): Promise<void> {
  const { ports, ssh, ...settings } = await readConfiguration(directory);
  await prepareRuntimeDirectories();
  const log = createServiceLog();

  const front = {
    ports,
    ipv6: existsSync('/proc/net/if_inet6'),
    workers: Math.min(availableParallelism(), 8),
    mirrorsRegistries: settings.cache.registries !== undefined,
  };
  const writeConfig = (path: string, tls: string | undefined): Promise<void> =>
    handOver(path, renderNginxConfig({ ...front, tls }), USERS.web);
  const check = async (candidate: string): Promise<void> => {
    await writeConfig(FILES.candidateConfig, candidate);
    await runProgram([...NGINX, FILES.candidateConfig, '-qt']);
  };
  const renewed = settings.worker && new RenewedFiles(settings.worker.sealingKey);
  const { parentCas = [], retiredCas = [] } = (await renewed?.kept()) ?? {};
  settings.cache.renewedCas = { parentCas, retiredCas };
  const certificate = new ServingCertificate(
    { directory, renewed, check, cas: settings.cache.parentCas },
    log,
  );
  await certificate.refresh();
  await writeConfig(FILES.nginxConfig, certificate.installed ? FILES.tls : undefined);
  const nginxCommand = [...NGINX, FILES.nginxConfig];
  // Check first, so that a port in use or a bad configuration ends the container and does not restart nginx for ever.
  await requireFree(certificate.installed ? [ports.http, ports.https] : [ports.http]);
  const synced = settings.worker?.boot !== undefined;
  if ((synced || settings.cache.tftp) && !(await isUdpPortFree(TFTP_PORT))) {
    if (settings.worker) throw portInUse(TFTP_PORT);
    // An unmanaged proxy serves TFTP unasked, so a host's own TFTP server must not keep it from serving packages.
    log.warn(`TFTP is off. ${portInUse(TFTP_PORT).message}`);
    settings.cache.tftp = undefined;
  }
  await runProgram([...nginxCommand, '-qt']);

  const start = async (
    name: keyof typeof settings,
    owner: keyof typeof USERS & keyof typeof RUN,
    capability?: string,
  ): Promise<SupervisedChild[]> => {
    if (!settings[name]) return [];
    const file = join(RUN[owner], 'settings.json');
    await handOver(file, JSON.stringify(settings[name]), USERS[owner]);
    const bundle = name === 'cache' && front.mirrorsRegistries ? 'mirroring-cache' : name;
    const node = name === 'salt' ? [...NODE, ...WITHOUT_COMPILERS] : NODE;
    const command = [...asUser(USERS[owner], capability), ...node, join(programs, `${bundle}.js`), file];
    const onLine = (line: string): void => {
      writeServiceLog(`${line}\n`);
    };
    return [new SupervisedChild(command, log, { name, onLine })];
  };
  const services = await start('cache', 'web', settings.cache.tftp && '+net_bind_service');
  while (!existsSync(FILES.cacheSocket) && !stop.aborted) {
    if (services.some(({ crashes }) => crashes > 1))
      throw new BeachheadError('NotServing', 'The cache cannot start.');
    await pause(20);
  }
  const nginx = new SupervisedChild(nginxCommand, log, {
    name: 'nginx',
    onLine: (line) => {
      log.warn(withoutQueries(line));
    },
  });
  services.push(...(await start('salt', 'salt')), ...(await start('worker', 'worker')));
  if (synced) {
    const onLine = (line: string): void => {
      log.info(line);
    };
    services.push(
      new SupervisedChild([...asUser(USERS.tftp, '+net_bind_service'), ...DNSMASQ], log, {
        name: 'tftp',
        onLine,
      }),
    );
  }
  // Without a certificate, a tunnel must go to whatever ends TLS for this proxy.
  const https = certificate.installed ? `127.0.0.1:${ports.https}` : `${settings.cache.fqdn}:443`;
  const sshEnded = ssh && runSsh(ssh, { chooser: join(programs, 'ssh-command.js'), https }, log, stop);
  log.info(
    `Serving ${settings.cache.fqdn} from ${settings.cache.parent}${certificate.installed ? '' : ', by HTTP only'}`,
  );

  while (!stop.aborted) {
    await pause(SECOND / 2, stop);
    const hadHttps = certificate.installed;
    await certificate.refresh();
    if (certificate.installed === hadHttps) continue;
    await writeConfig(FILES.nginxConfig, FILES.tls);
    nginx.signal('SIGHUP');
    log.info('Serving HTTPS too');
  }
  // An engine kills the container after ten seconds. nginx stops first, since its last requests need the cache.
  await nginx.stop('SIGQUIT', 5 * SECOND);
  await Promise.all([sshEnded, ...services.map((service) => service.stop('SIGTERM', 3 * SECOND))]);
}

async function requireFree(ports: number[]): Promise<void> {
  for (const port of ports) if ((await tryPort('0.0.0.0', port)) === undefined) throw portInUse(port);
}

function portInUse(port: number): BeachheadError {
  return new BeachheadError('PortInUse', `Port ${port} is in use. Stop what has it ("ss -ltunp" names it).`);
}
