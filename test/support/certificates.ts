import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { once } from 'node:events';
import { createServer as createTunnel } from 'node:http';
import { createServer } from 'node:https';
import { connect, type ConnectionOptions } from 'node:tls';
import { join } from 'node:path';
import { outcomeOf, scratch } from './shell';

const KEYS = {
  rsa: ['rsa:2048'],
  weak: ['rsa:1024'],
  pss: ['rsa-pss', '-pkeyopt', 'rsa_keygen_bits:2048'],
  ed25519: ['ed25519'],
  ec: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'],
};

export function openssl(...words: string[]) {
  return execFileSync('openssl', words, { stdio: 'pipe' });
}

export function saved(content: string | Buffer, name = 'file') {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  return path;
}

/**
 * A certificate that OpenSSL made. With `names` it is a server's, and otherwise a CA's. `more` has further lines of
 * extensions, `strings` is the mask that chooses its subject's string types, and `signing` has flags for `openssl x509`.
 */
export function certificate(
  subject: string,
  {
    issuer = undefined,
    names = undefined,
    kind = 'ec',
    days = 30,
    more = '',
    strings = 'utf8only',
    signing = [],
    sameKeyAs = undefined,
  } = {},
) {
  const folder = scratch();
  const [crt, keyFile, request] = ['crt', 'key', 'csr'].map((name) => join(folder, name));
  const extensions = names
    ? `subjectAltName=${names.map((name) => (/^[\d.]+$|:/.test(name) ? `IP:${name}` : `DNS:${name}`))}\nbasicConstraints=CA:FALSE`
    : 'basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign,cRLSign';
  openssl(
    'req',
    '-new',
    '-utf8',
    '-config',
    saved(`[req]\nstring_mask=${strings}\ndistinguished_name=none\n[none]`),
    '-subj',
    subject,
    ...(sameKeyAs ? ['-key', sameKeyAs.keyFile] : ['-newkey', ...KEYS[kind]]),
    '-nodes',
    '-keyout',
    keyFile,
    '-out',
    request,
  );
  const signer = issuer ? ['-CA', issuer.crt, '-CAkey', issuer.keyFile] : ['-key', keyFile];
  // OpenSSL issues only from now on, so an expired certificate is one that lasted no time.
  const lifetime = ['-days', String(days)];
  openssl(
    'x509',
    '-req',
    '-in',
    request,
    ...signer,
    ...lifetime,
    ...signing,
    '-extfile',
    saved(`${extensions}\n${more}`),
    '-out',
    crt,
  );
  return { crt, keyFile, certificate: readFileSync(crt, 'utf8'), key: readFileSync(keyFile, 'utf8') };
}

/** What a server presents to a client that trusts `ca` alone, leaf first. */
export async function chainAt(options: ConnectionOptions) {
  const socket = connect(options);
  await once(socket, 'secureConnect');
  const chain = [];
  for (let each = socket.getPeerX509Certificate(); each; each = each.issuerCertificate) chain.push(each);
  socket.destroy();
  return chain;
}

export function verifyStrictly(purpose: 'sslserver' | 'sslclient', root: string, [leaf, ...others]) {
  const untrusted = others.length > 0 ? ['-untrusted', saved(others.join(''))] : [];
  const trusted = ['-no-CApath', '-no-CAstore', '-CAfile', saved(root)];
  const said = openssl(
    'verify',
    '-x509_strict',
    '-purpose',
    purpose,
    ...trusted,
    ...untrusted,
    saved(String(leaf)),
  );
  expect(String(said)).toMatch(/: OK\n$/);
}

/**
 * Whether curl, which uses OpenSSL, and apt, which uses GnuTLS on Debian 12, each download from a server that presents
 * `served`. They trust `root` alone.
 */
export async function clientsAccept(name: string, served: string, key: string, root: string) {
  const server = createServer({ cert: served, key, ciphers: 'DEFAULT:@SECLEVEL=0' }, (_, reply) =>
    reply.end('ok'),
  );
  // apt cannot be told a name's address, so both go through a tunnel that ignores the name.
  const tunnel = createTunnel().on('connect', (_, socket) => {
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    server.emit('connection', socket);
  });
  await once(tunnel.listen(0, '127.0.0.1'), 'listening');
  const [url, proxy, ca] = [`https://${name}/`, `http://127.0.0.1:${tunnel.address().port}`, saved(root)];
  const apt = [`https::Proxy=${proxy}`, `https::CaInfo=${ca}`, 'Retries=0'].map(
    (each) => `-oAcquire::${each}`,
  );
  const env = { PATH: process.env.PATH };
  const outcomes = await Promise.all([
    outcomeOf(['curl', '-fsS', '--proxy', proxy, '--cacert', ca, '--capath', scratch(), url], { env }),
    outcomeOf(
      [
        '/usr/lib/apt/apt-helper',
        '-oAPT::Sandbox::User=',
        ...apt,
        'download-file',
        url,
        join(scratch(), 'file'),
      ],
      { env },
    ),
  ]);
  tunnel.close();
  return { curl: outcomes[0].status === 0, apt: outcomes[1].status === 0 };
}
