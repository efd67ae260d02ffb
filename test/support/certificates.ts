import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { once } from 'node:events';
import { connect, type ConnectionOptions } from 'node:tls';
import { join } from 'node:path';
import { scratch } from './shell';

const KEYS = {
  rsa: ['rsa:2048'],
  weak: ['rsa:1024'],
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

/** A certificate that OpenSSL made. With `names` it is a server's, and otherwise a CA's. */
export function certificate(
  subject: string,
  { issuer = undefined, names = undefined, kind = 'ec', days = 30 } = {},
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
    '-subj',
    subject,
    '-newkey',
    ...KEYS[kind],
    '-nodes',
    '-keyout',
    keyFile,
    '-out',
    request,
  );
  const signer = issuer ? ['-CA', issuer.crt, '-CAkey', issuer.keyFile] : ['-key', keyFile];
  // OpenSSL issues only from now on, so an expired certificate is one that lasted no time.
  const lifetime = ['-days', String(days)];
  openssl('x509', '-req', '-in', request, ...signer, ...lifetime, '-extfile', saved(extensions), '-out', crt);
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
