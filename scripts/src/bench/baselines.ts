/** The stacks that the proxy is measured against, and the origin behind all three. None of them logs requests. */
import { existsSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { withBuilder } from '../../../adapters/engine/image-builder';
import type { KeyAndCertificate } from '../../../adapters/pki/authority';
import { sha256 } from '../../../adapters/pki/digest';
import { cacheDirectory } from '../../../adapters/system/files';
import { ROOT } from '../../../adapters/system/installation';
import { runProgram } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import type { Host } from '../lab/host';
import { saveArchive } from '../lab/saved-images';

export const PORTS = { origin: 8080, nginx: 8443, apache: 9443, squid: 3128 };

const TAG = 'localhost/beachhead-baseline:1';

const NGINX = `daemon off; worker_processes auto; events { worker_connections 4096; }
http {
  access_log off; sendfile on; keepalive_requests 10000;
  proxy_cache_path /var/cache/nginx keys_zone=packages:8m use_temp_path=off;
  server { listen ${PORTS.origin}; root /bench/www; expires 1y; }
  server {
    listen ${PORTS.nginx} ssl; ssl_certificate /bench/tls.pem; ssl_certificate_key /bench/tls.pem;
    location / { proxy_pass http://127.0.0.1:${PORTS.origin}; proxy_cache packages; add_header X-Cache $upstream_cache_status; }
  }
}`;

const APACHE = `${['mpm_event', 'authz_core', 'ssl', 'proxy', 'proxy_http']
  .map((name) => `LoadModule ${name}_module /usr/lib/apache2/modules/mod_${name}.so`)
  .join('\n')}
ServerName localhost
User www-data
Group www-data
PidFile /run/apache.pid
ErrorLog /dev/stderr
MaxKeepAliveRequests 10000
Listen ${PORTS.apache}
SSLEngine on
SSLCertificateFile /bench/tls.pem
ProxyRemote * http://127.0.0.1:${PORTS.squid}
ProxyPass / http://127.0.0.1:${PORTS.origin}/`;

/** With Uyuni's sizes. */
const SQUID = `http_port 127.0.0.1:${PORTS.squid}
http_access allow all
access_log none
max_filedescriptors 4096
cache_mem 400 MB
maximum_object_size 10 GB
cache_dir aufs /var/spool/squid 2000 16 16`;

export async function baselineImage(): Promise<string> {
  const dockerfile = await readFile(join(ROOT, 'scripts/src/bench/baseline.Dockerfile'));
  const archive = join(cacheDirectory(), 'images', 'baseline', `${sha256(dockerfile).slice(0, 12)}.tar.gz`);
  if (existsSync(archive)) return archive;
  await withBuilder(async ({ docker, options }) => {
    say('Building an image with Apache, Squid and nginx');
    await runProgram([...docker, 'build', ...options, '--tag', TAG, '-'], dockerfile);
    await saveArchive(docker, [TAG], archive);
  });
  return archive;
}

/** Returns the folder that the origin serves. */
export async function startBaselines(host: Host, archive: string, tls: KeyAndCertificate): Promise<string> {
  const folder = join(host.folder, 'bench');
  await mkdir(join(folder, 'www'), { recursive: true });
  const files = {
    'tls.pem': tls.certificate + tls.key,
    'nginx.conf': NGINX,
    'apache.conf': APACHE,
    'squid.conf': SQUID,
  };
  for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), `${text}\n`);
  await host.run(['docker', 'load', '--input', archive]);
  for (const command of [
    'nginx -c /bench/nginx.conf',
    'apache2 -DFOREGROUND -f /bench/apache.conf',
    'squid -Nzf /bench/squid.conf && exec squid -Nf /bench/squid.conf',
  ])
    await host.run([
      'docker',
      'run',
      '-d',
      '--network',
      'host',
      '-v',
      `${folder}:/bench:ro`,
      TAG,
      'sh',
      '-c',
      command,
    ]);
  return join(folder, 'www');
}
