/** A proxy's cache and its nginx on loopback, with no engine, before a stand-in parent. It needs root. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { freePort } from '../../adapters/system/ports';
import { PROXY_CACHE_DIRECTORY, PROXY_LOG_DIRECTORY } from '../../model/proxies/files';
import { CACHE, FILES, RUN } from '../../proxy/layout';
import { renderNginxConfig } from '../../proxy/nginx-config';
import { nginxProgram } from '../../scripts/src/tools';
import { eventually } from './conditions';
import { StandInParent } from './parent';
import { scratch } from './shell';
import { LabClient } from './wires';

const DIST = resolve(__dirname, '../../dist');

const RUN_CACHE = `const settings = JSON.parse(process.argv[1]);
require('${DIST}/proxy/cache/service').runCache(
  settings,
  require('${DIST}/adapters/system/log').createLog('info'),
  require('${DIST}/adapters/system/waiting').terminationSignal(),
  settings.registries && ((parts) => new (require('${DIST}/proxy/registry/mirror').Mirror)(parts)),
).then(() => process.exit())`;

// The folders at the container's fixed paths exist only in this process's own mounts.
const START = `for folder in /var/cache /var/log /run; do mount -t tmpfs none $folder; done
  mkdir -p ${[PROXY_CACHE_DIRECTORY, PROXY_LOG_DIRECTORY, ...Object.values(RUN)].join(' ')}
  mount --bind "$1" ${PROXY_CACHE_DIRECTORY}
  mkdir -p ${Object.values(CACHE).join(' ')}
  "$2" -e stderr -g 'user root;' -c "$1/nginx.conf" 2>/dev/null &
  shift 2
  exec "$@"`;

export class LocalCache {
  readonly parent = new StandInParent('127.0.0.1');
  readonly volume = scratch();
  client: LabClient;
  port: number;
  parentUrl: string;
  settings: { tftp?: object; registries?: object[] } = {};
  private process;

  /** Starts one for the tests of a `describe`, and clears what stands before its parent after each. */
  static forTests(settings = {}) {
    const cache = Object.assign(new LocalCache(), { settings });
    beforeAll(async () => {
      const server = await cache.parent.listen({ host: '127.0.0.1', port: 0 });
      cache.parentUrl = `http://127.0.0.1:${server.address().port}`;
      await cache.start();
    });
    afterEach(() => Object.assign(cache.parent, { outage: undefined, before: undefined }));
    afterAll(async () => {
      await cache.stop();
      cache.parent.close();
    });
    return cache;
  }

  get controlSocket() {
    return `/proc/${this.process.pid}/root${FILES.controlSocket}`;
  }

  get accessLog() {
    return `/proc/${this.process.pid}/root${FILES.accessLog}`;
  }

  get(path: string, headers = {}, method = 'GET') {
    return this.client.get(path, headers, method);
  }

  async start() {
    this.port = await freePort();
    const front = { ports: { http: this.port, https: 0 }, tls: undefined, ipv6: false, workers: 1 };
    const mirrorsRegistries = this.settings.registries !== undefined;
    writeFileSync(join(this.volume, 'nginx.conf'), renderNginxConfig({ ...front, mirrorsRegistries }));
    const settings = {
      fqdn: 'proxy.test',
      parent: this.parentUrl,
      parentCas: [],
      capacity: 64 * 1024 * 1024,
      offline: 3_600_000,
      timeout: 120_000,
      salt: false,
      ...this.settings,
      // On UDP, the HTTP port's number is as likely to be free as any.
      tftp: this.settings.tftp && { ...this.settings.tftp, port: this.port },
    };
    const words = [this.volume, await nginxProgram(), process.execPath, '-e', RUN_CACHE];
    this.process = spawn(
      'unshare',
      ['--mount', '--pid', '--kill-child', 'sh', '-ec', START, '-', ...words, JSON.stringify(settings)],
      { stdio: ['ignore', 'ignore', 'inherit'], detached: true },
    );
    this.client = LabClient.onLoopback(this.port);
    await eventually(async () => expect((await this.get('/.beachhead/health')).text).toBe('ok\n'));
  }

  async stop() {
    process.kill(-this.process.pid, 'SIGTERM');
    await once(this.process, 'exit');
  }
}
