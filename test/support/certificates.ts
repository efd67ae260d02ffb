import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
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
