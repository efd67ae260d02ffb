import { join } from 'node:path';
import { ROOT } from '../../adapters/system/installation';
import { Host } from '../../scripts/src/lab/host';
import { bootPrograms, cobblerEnvironment } from '../../scripts/src/tools';
import { eventually } from './conditions';
import { sh } from './lab';
import { daemonOn } from './wires';

/** A real Cobbler on a lab host, with the trigger from infra/. Its API is at /cobbler_api on port 80. */
export class LabCobbler {
  constructor(readonly host: Host) {}

  /** A host's /var/lib is the machine's, so Cobbler gets one of its own. */
  private command(script: string) {
    const own = 'mount -t tmpfs tmpfs /var/lib && ln -s /srv/cobbler /var/lib/cobbler';
    return ['unshare', '--mount', 'sh', '-ec', `${own}\nexport PATH="/srv/cobbler/bin:$PATH"\n${script}`];
  }

  run(script: string) {
    return this.host.run(this.command(script));
  }

  /** The wheel has Cobbler's settings and templates inside it, and none of its empty folders. */
  async start(beachhead: string) {
    const [environment, programs] = [await cobblerEnvironment(), await bootPrograms()];
    await sh(
      this.host,
      `set -e
      packages=$(echo ${environment}/lib/python*/site-packages)
      cp -r $packages/etc/cobbler /etc/ && cp -r $packages/var/lib/cobbler /srv/
      mkdir -p /var/log/cobbler/tasks /srv/www/cobbler /srv/tftpboot /etc/beachhead
      cd /srv/cobbler
      mkdir -p loaders triggers/sync/post triggers/sync/pre triggers/change
      for kind in distros profiles systems repos images menus files packages mgmtclasses; do mkdir -p collections/$kind; done
      ln -s ${environment}/bin bin
      cp ${programs}/pxelinux.0 ${programs}/ldlinux.c32 loaders
      cp ${programs}/vmlinuz . && head -c 100000 /dev/urandom >initrd.img
      sed -i 's|^server:.*|server: cobbler.${this.host.fqdn}|; s|^webdir:.*|webdir: /srv/www/cobbler|; s|^enable_ipxe:.*|enable_ipxe: true|' /etc/cobbler/settings.yaml
      install ${join(ROOT, 'infra/cobbler-trigger.sh')} triggers/sync/post/beachhead
      cat >/etc/beachhead/cobbler.env <<'END'\n${beachhead}\nEND`,
    );
    daemonOn(this.host, this.command('exec cobblerd --no-daemonize >/var/log/cobbler/output.log 2>&1'));

    // In place of Apache, which is all that stands between a client and cobblerd.
    const front = `const http = require('http');
      http.createServer((from, to) => from.url !== '/cobbler_api' ? to.writeHead(404).end() : from.pipe(
        http.request('http://127.0.0.1:25151', { method: from.method, headers: from.headers },
          (reply) => reply.pipe(to.writeHead(reply.statusCode, reply.headers))).on('error', () => to.writeHead(503).end()))).listen(80)`;
    daemonOn(this.host, [process.execPath, '-e', front]);
    await eventually(() => this.run('cobbler version'));
  }
}
