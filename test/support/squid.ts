import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from '../../adapters/system/ports';
import { openssl } from './certificates';
import { eventually } from './conditions';

/** Debian's Squid on loopback, for one user. As by default, it caches in memory and tunnels only to the ports that it is given. */
export async function startSquid(user: string, password: string, tunnelPorts: number[]) {
  // Squid gives up root, and so could not enter a scratch folder.
  const folder = mkdtempSync(join(tmpdir(), 'squid-'));
  chmodSync(folder, 0o777);
  const port = await freePort();
  writeFileSync(join(folder, 'users'), `${user}:${openssl('passwd', '-apr1', password)}`);
  writeFileSync(
    join(folder, 'squid.conf'),
    `http_port 127.0.0.1:${port}
    auth_param basic program /usr/lib/squid/basic_ncsa_auth ${folder}/users
    acl users proxy_auth REQUIRED
    acl SSL_ports port ${tunnelPorts.join(' ')}
    http_access deny CONNECT !SSL_ports
    http_access allow users
    http_access deny all
    refresh_pattern -i (/cgi-bin/|\\?) 0 0% 0
    refresh_pattern . 0 20% 4320
    visible_hostname squid.test
    dns_nameservers 127.0.0.1
    pinger_enable off
    pid_filename none
    shutdown_lifetime 0 seconds
    cache_log ${folder}/cache.log
    access_log stdio:${folder}/access.log\n`,
  );
  const squid = spawn('squid', ['-N', '-n', `test${port}`, '-f', join(folder, 'squid.conf')], {
    stdio: 'ignore',
  });
  await eventually(async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    socket.destroy();
  });
  return {
    place: `127.0.0.1:${port}`,
    accessLog: () => readFileSync(join(folder, 'access.log'), 'utf8'),
    async stop() {
      squid.kill();
      await once(squid, 'exit');
      rmSync(folder, { recursive: true });
    },
  };
}
